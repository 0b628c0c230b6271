<?xml version="1.0"?>
<testsuite name="Cucumber" time="0.058" tests="13" skipped="1" failures="6" errors="0" timestamp="2026-12-31T07:25:06.121Z">
  <testcase classname="Depot" name="Counts" time="0.009">
  </testcase>
  <testcase classname="Depot" name="Weighs" time="0.001">
    <failure type="Error" message="scale"><![CDATA[    at World.<anonymous> (/ci/shop/features/steps/s.js:2:55)]]></failure>
  </testcase>
  <testcase classname="Depot" name="Flakes" time="0">
  </testcase>
  <testcase classname="Depot" name="Undefined" time="0.004">
    <failure/>
  </testcase>
  <testcase classname="Depot" name="Pending" time="0.002">
    <failure/>
  </testcase>
  <testcase classname="Depot" name="Skips" time="0.001">
    <skipped/>
  </testcase>
  <testcase classname="Depot" name="Hooked" time="0.005">
    <failure type="Error" message="hook"><![CDATA[    at World.<anonymous> (/ci/shop/features/steps/s.js:3:90)]]></failure>
  </testcase>
  <testcase classname="Depot" name="Loads &lt;n> - Small - #1.1: Loads 1" time="0.001">
  </testcase>
  <testcase classname="Depot" name="Loads &lt;n> - Small - #1.2: Loads 2" time="0.001">
    <failure type="Error" message="scale"><![CDATA[    at World.<anonymous> (/ci/shop/features/steps/s.js:2:55)]]></failure>
  </testcase>
  <testcase classname="Depot" name="Loads &lt;n> - #2.1: Loads 3" time="0.006">
  </testcase>
  <testcase classname="Depot" name="Same - #1.1" time="0">
    <failure type="Error" message="scale"><![CDATA[    at World.<anonymous> (/ci/shop/features/steps/s.js:2:55)]]></failure>
  </testcase>
  <testcase classname="Depot" name="Same - #1.2" time="0.001">
  </testcase>
  <testcase classname="Depot" name="Safety - Locks" time="0.002">
  </testcase>
</testsuite>