<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.004" tests="5" failures="2" skipped="1">
  <testsuite name="Root Suite" timestamp="2026-12-31T07:26:09" tests="0" time="0.000" failures="0">
  </testsuite>
  <testsuite name="depot" timestamp="2026-12-31T07:26:09" tests="4" file="/ci/shop/test/a.js" time="0.000" failures="1">
    <testcase name="depot counts" time="0.001" classname="counts">
    </testcase>
    <testcase name="depot weighs" time="0.000" classname="weighs">
      <failure message="scale" type="Error"><![CDATA[Error: scale<anonymous> (test/a.js:1:96)]]></failure>
    </testcase>
    <testcase name="depot flakes" time="0.000" classname="flakes">
    </testcase>
  </testsuite>
  <testsuite name="h" timestamp="2026-12-31T07:26:09" tests="1" file="/ci/shop/test/a.js" time="0.000" failures="1">
    <testcase name="depot h &quot;before all&quot; hook for &quot;never&quot;" time="0.000" classname="&quot;before all&quot; hook for &quot;never&quot;">
      <failure message="hook" type="Error"><![CDATA[Error: hook<anonymous> (test/a.js:2:37)]]></failure>
    </testcase>
  </testsuite>
</testsuites>