<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="T" tests="8" errors="0" failures="5" skipped="1" time="0.043" timestamp="2026-12-31T07:25:02.551885">
<testsuite name="Inner" tests="6" errors="0" failures="3" skipped="1" time="0.009" timestamp="2026-12-31T07:25:02.580400">
<testsuite name="My Depot" tests="6" errors="0" failures="3" skipped="1" time="0.007" timestamp="2026-12-31T07:25:02.581278">
<testcase classname="T.Inner.My Depot" name="Counts" time="0.001">
</testcase>
<testcase classname="T.Inner.My Depot" name="Weighs v1.2" time="0.001">
<failure message="scale" type="AssertionError"/>
</testcase>
<testcase classname="T.Inner.My Depot" name="Skips" time="0.001">
<skipped message="later" type="SkipExecution"/>
</testcase>
<testcase classname="T.Inner.My Depot" name="Twin" time="0.001">
<failure message="a" type="AssertionError"/>
</testcase>
<testcase classname="T.Inner.My Depot" name="Twin" time="0.001">
</testcase>
<testcase classname="T.Inner.My Depot" name="Flake" time="0.001">
<failure message="0 != 1" type="AssertionError"/>
</testcase>
</testsuite>
</testsuite>
<testsuite name="Setup" tests="1" errors="0" failures="1" skipped="0" time="0.002" timestamp="2026-12-31T07:25:02.589434">
<testcase classname="T.Setup" name="Never" time="0.000">
<failure message="Parent suite setup failed:&#10;no db" type="AssertionError"/>
</testcase>
</testsuite>
<testsuite name="Tear" tests="1" errors="0" failures="1" skipped="0" time="0.002" timestamp="2026-12-31T07:25:02.592123">
<testcase classname="T.Tear" name="Fine" time="0.001">
<failure message="Parent suite teardown failed:&#10;lock stuck" type="AssertionError"/>
</testcase>
</testsuite>
</testsuite>
