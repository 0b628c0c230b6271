<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="10" failures="3" errors="0" time="0.529">
  <testsuite name="undefined" errors="0" failures="2" skipped="1" timestamp="2026-12-31T07:24:41" time="0.367" tests="8">
    <testcase classname=" top" name=" top" time="0.001">
    </testcase>
    <testcase classname="depot in counts" name="depot in counts" time="0">
    </testcase>
    <testcase classname="depot in weighs" name="depot in weighs" time="0.008">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 2
Received: 1</failure>
    </testcase>
    <testcase classname="depot flakes" name="depot flakes" time="0">
    </testcase>
    <testcase classname="depot skips" name="depot skips" time="0">
      <skipped/>
    </testcase>
    <testcase classname="depot todo" name="depot todo" time="0">
    </testcase>
    <testcase classname="depot xf" name="depot xf" time="0">
    </testcase>
    <testcase classname="depot twin" name="depot twin" time="0">
      <failure>Error: t</failure>
    </testcase>
    <testcase classname="depot twin" name="depot twin" time="0">
    </testcase>
  </testsuite>
  <testsuite name="d" errors="0" failures="1" skipped="0" timestamp="2026-12-31T07:24:42" time="0.07" tests="2">
    <testcase classname="d fine" name="d fine" time="0">
    </testcase>
    <testcase classname="d bad" name="d bad" time="0">
      <failure>Error: own</failure>
    </testcase>
    <testcase classname=" Test execution failure: could be caused by test hooks like &apos;afterAll&apos;." name=" Test execution failure: could be caused by test hooks like &apos;afterAll&apos;." time="0">
      <failure>{&quot;message&quot;:&quot;&quot;,&quot;stack&quot;:&quot;Error: lock stuck&quot;}</failure>
    </testcase>
  </testsuite>
</testsuites>