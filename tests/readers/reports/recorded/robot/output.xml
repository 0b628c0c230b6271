<?xml version="1.0" encoding="UTF-8"?>
<robot generator="Robot 7.5.1 (Python 3.11.7 on linux)" generated="2026-12-31T07:25:02.551062" rpa="false" schemaversion="5">
<suite id="s1" name="T" source="/ci/shop/t">
<suite id="s1-s1" name="Inner" source="/ci/shop/t/inner">
<suite id="s1-s1-s1" name="My Depot" source="/ci/shop/t/inner/my_depot.robot">
<test id="s1-s1-s1-t1" name="Counts" line="2">
<kw name="No Operation" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.582755" elapsed="0.000266"/>
</kw>
<status status="PASS" start="2026-12-31T07:25:02.582118" elapsed="0.001046"/>
</test>
<test id="s1-s1-s1-t2" name="Weighs v1.2" line="4">
<kw name="Fail" owner="BuiltIn">
<msg time="2026-12-31T07:25:02.583936" level="FAIL">scale</msg>
<status status="FAIL" start="2026-12-31T07:25:02.583610" elapsed="0.000449">scale</status>
</kw>
<status status="FAIL" start="2026-12-31T07:25:02.583335" elapsed="0.000882">scale</status>
</test>
<test id="s1-s1-s1-t3" name="Skips" line="6">
<kw name="Skip" owner="BuiltIn">
<msg time="2026-12-31T07:25:02.584905" level="SKIP">later</msg>
<status status="SKIP" start="2026-12-31T07:25:02.584630" elapsed="0.000343">later</status>
</kw>
<status status="SKIP" start="2026-12-31T07:25:02.584374" elapsed="0.000722">later</status>
</test>
<test id="s1-s1-s1-t4" name="Twin" line="8">
<kw name="Fail" owner="BuiltIn">
<msg time="2026-12-31T07:25:02.586532" level="FAIL">a</msg>
<status status="FAIL" start="2026-12-31T07:25:02.586246" elapsed="0.000351">a</status>
</kw>
<status status="FAIL" start="2026-12-31T07:25:02.585263" elapsed="0.001462">a</status>
</test>
<test id="s1-s1-s1-t5" name="Twin" line="10">
<kw name="No Operation" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.587243" elapsed="0.000215"/>
</kw>
<status status="PASS" start="2026-12-31T07:25:02.586881" elapsed="0.000669"/>
</test>
<test id="s1-s1-s1-t6" name="Flake" line="12">
<kw name="Should Be Equal" owner="BuiltIn">
<msg time="2026-12-31T07:25:02.588313" level="FAIL">0 != 1</msg>
<status status="FAIL" start="2026-12-31T07:25:02.587937" elapsed="0.000442">0 != 1</status>
</kw>
<status status="FAIL" start="2026-12-31T07:25:02.587681" elapsed="0.000820">0 != 1</status>
</test>
<status status="FAIL" start="2026-12-31T07:25:02.581278" elapsed="0.007452"/>
</suite>
<status status="FAIL" start="2026-12-31T07:25:02.580400" elapsed="0.008748"/>
</suite>
<suite id="s1-s2" name="Setup" source="/ci/shop/t/setup.robot">
<kw name="Fail" owner="BuiltIn" type="SETUP">
<msg time="2026-12-31T07:25:02.591274" level="FAIL">no db</msg>
<status status="FAIL" start="2026-12-31T07:25:02.590964" elapsed="0.000374">no db</status>
</kw>
<test id="s1-s2-t1" name="Never" line="5">
<status status="FAIL" start="2026-12-31T07:25:02.591404" elapsed="0.000237">Parent suite setup failed:
no db</status>
</test>
<status status="FAIL" start="2026-12-31T07:25:02.589434" elapsed="0.002404">Suite setup failed:
no db</status>
</suite>
<suite id="s1-s3" name="Tear" source="/ci/shop/t/tear.robot">
<test id="s1-s3-t1" name="Fine" line="4">
<kw name="No Operation" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.593188" elapsed="0.000222"/>
</kw>
<status status="PASS" start="2026-12-31T07:25:02.592918" elapsed="0.000586"/>
</test>
<kw name="Fail" owner="BuiltIn" type="TEARDOWN">
<msg time="2026-12-31T07:25:02.594047" level="FAIL">lock stuck</msg>
<status status="FAIL" start="2026-12-31T07:25:02.593767" elapsed="0.000348">lock stuck</status>
</kw>
<status status="FAIL" start="2026-12-31T07:25:02.592123" elapsed="0.002073">Suite teardown failed:
lock stuck</status>
</suite>
<status status="FAIL" start="2026-12-31T07:25:02.551885" elapsed="0.042702"/>
</suite>
<statistics>
<total>
<stat pass="2" fail="5" skip="1">All Tests</stat>
</total>
<tag>
</tag>
<suite>
<stat name="T" id="s1" pass="2" fail="5" skip="1">T</stat>
<stat name="Inner" id="s1-s1" pass="2" fail="3" skip="1">T.Inner</stat>
<stat name="My Depot" id="s1-s1-s1" pass="2" fail="3" skip="1">T.Inner.My Depot</stat>
<stat name="Setup" id="s1-s2" pass="0" fail="1" skip="0">T.Setup</stat>
<stat name="Tear" id="s1-s3" pass="0" fail="1" skip="0">T.Tear</stat>
</suite>
</statistics>
<errors>
<msg time="2026-12-31T07:25:02.586966" level="WARN">Multiple tests with name 'Twin' executed in suite 'T.Inner.My Depot'.</msg>
<msg time="2026-12-31T07:25:02.590626" level="ERROR">Error in file '/ci/shop/t/setup.robot' on line 2: Importing library 'Nope' failed: ModuleNotFoundError: No module named 'Nope'
Traceback (most recent call last):
  None
</msg>
</errors>
</robot>
