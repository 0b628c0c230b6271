<?xml version="1.0" encoding="UTF-8"?>
<robot generator="Robot 7.5.1 (Python 3.11.7 on linux)" generated="20261231 07:25:03.220" rpa="false" schemaversion="4">
<suite id="s1" name="Tear" source="/ci/shop/t/tear.robot">
<test id="s1-t1" name="Fine" line="4">
<kw name="No Operation" library="BuiltIn">
<status status="PASS" starttime="20261231 07:25:03.250" endtime="20261231 07:25:03.250"/>
</kw>
<status status="PASS" starttime="20261231 07:25:03.250" endtime="20261231 07:25:03.251"/>
</test>
<kw name="Fail" library="BuiltIn" type="TEARDOWN">
<msg timestamp="20261231 07:25:03.251" level="FAIL">lock stuck</msg>
<status status="FAIL" starttime="20261231 07:25:03.251" endtime="20261231 07:25:03.251">lock stuck</status>
</kw>
<status status="FAIL" starttime="20261231 07:25:03.221" endtime="20261231 07:25:03.252">Suite teardown failed:
lock stuck</status>
</suite>
<statistics>
<total>
<stat pass="0" fail="1" skip="0">All Tests</stat>
</total>
<tag>
</tag>
<suite>
<stat name="Tear" id="s1" pass="0" fail="1" skip="0">Tear</stat>
</suite>
</statistics>
<errors>
</errors>
</robot>
