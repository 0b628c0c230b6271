<?xml version="1.0" encoding="UTF-8"?>
<robot generator="Rebot 7.5.1 (Python 3.11.7 on linux)" generated="2026-12-31T07:25:03.030539" rpa="false" schemaversion="5">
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
<msg time="2026-12-31T07:25:02.824904" level="FAIL">scale</msg>
<status status="FAIL" start="2026-12-31T07:25:02.824549" elapsed="0.000501">scale</status>
</kw>
<status status="FAIL" start="2026-12-31T07:25:02.823093" elapsed="0.002141">*HTML* &lt;span class="merge"&gt;Test has been re-executed and results merged.&lt;/span&gt;&lt;hr&gt;&lt;span class="new-status"&gt;New status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="new-message"&gt;New message:&lt;/span&gt; scale&lt;br&gt;&lt;hr&gt;&lt;span class="old-status"&gt;Old status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="old-message"&gt;Old message:&lt;/span&gt; scale&lt;br&gt;</status>
</test>
<test id="s1-s1-s1-t3" name="Skips" line="6">
<kw name="Skip" owner="BuiltIn">
<msg time="2026-12-31T07:25:02.584905" level="SKIP">later</msg>
<status status="SKIP" start="2026-12-31T07:25:02.584630" elapsed="0.000343">later</status>
</kw>
<status status="SKIP" start="2026-12-31T07:25:02.584374" elapsed="0.000722">later</status>
</test>
<test id="s1-s1-s1-t4" name="Twin" line="10">
<kw name="No Operation" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.826813" elapsed="0.000237"/>
</kw>
<status status="PASS" start="2026-12-31T07:25:02.826442" elapsed="0.000719">*HTML* &lt;span class="merge"&gt;Test has been re-executed and results merged.&lt;/span&gt;&lt;hr&gt;&lt;span class="new-status"&gt;New status:&lt;/span&gt; &lt;span class="pass"&gt;PASS&lt;/span&gt;&lt;br&gt;&lt;hr&gt;&lt;span class="old-status"&gt;Old status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="old-message"&gt;Old message:&lt;/span&gt; a&lt;br&gt;&lt;hr&gt;&lt;span class="old-status"&gt;Old status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="old-message"&gt;Old message:&lt;/span&gt; a&lt;br&gt;</status>
</test>
<test id="s1-s1-s1-t5" name="Twin" line="10">
<kw name="No Operation" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.587243" elapsed="0.000215"/>
</kw>
<status status="PASS" start="2026-12-31T07:25:02.586881" elapsed="0.000669"/>
</test>
<test id="s1-s1-s1-t6" name="Flake" line="12">
<kw name="Should Be Equal" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.827639" elapsed="0.000327"/>
</kw>
<status status="PASS" start="2026-12-31T07:25:02.827303" elapsed="0.000771">*HTML* &lt;span class="merge"&gt;Test has been re-executed and results merged.&lt;/span&gt;&lt;hr&gt;&lt;span class="new-status"&gt;New status:&lt;/span&gt; &lt;span class="pass"&gt;PASS&lt;/span&gt;&lt;br&gt;&lt;hr&gt;&lt;span class="old-status"&gt;Old status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="old-message"&gt;Old message:&lt;/span&gt; 0 != 1&lt;br&gt;</status>
</test>
<status status="FAIL" elapsed="0.006068"/>
</suite>
<status status="FAIL" elapsed="0.006068"/>
</suite>
<suite id="s1-s2" name="Setup" source="/ci/shop/t/setup.robot">
<kw name="Fail" owner="BuiltIn" type="SETUP">
<msg time="2026-12-31T07:25:02.830874" level="FAIL">no db</msg>
<status status="FAIL" start="2026-12-31T07:25:02.830586" elapsed="0.000356">no db</status>
</kw>
<test id="s1-s2-t1" name="Never" line="5">
<status status="FAIL" start="2026-12-31T07:25:02.831011" elapsed="0.000261">*HTML* &lt;span class="merge"&gt;Test has been re-executed and results merged.&lt;/span&gt;&lt;hr&gt;&lt;span class="new-status"&gt;New status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="new-message"&gt;New message:&lt;/span&gt; Parent suite setup failed:
no db&lt;br&gt;&lt;hr&gt;&lt;span class="old-status"&gt;Old status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="old-message"&gt;Old message:&lt;/span&gt; Parent suite setup failed:
no db&lt;br&gt;</status>
</test>
<status status="FAIL" elapsed="0.000617">Suite setup failed:
no db</status>
</suite>
<suite id="s1-s3" name="Tear" source="/ci/shop/t/tear.robot">
<test id="s1-s3-t1" name="Fine" line="4">
<kw name="No Operation" owner="BuiltIn">
<status status="PASS" start="2026-12-31T07:25:02.832775" elapsed="0.000372"/>
</kw>
<status status="FAIL" start="2026-12-31T07:25:02.832539" elapsed="0.000706">*HTML* &lt;span class="merge"&gt;Test has been re-executed and results merged.&lt;/span&gt;&lt;hr&gt;&lt;span class="new-status"&gt;New status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="new-message"&gt;New message:&lt;/span&gt; Parent suite teardown failed:
lock stuck&lt;br&gt;&lt;hr&gt;&lt;span class="old-status"&gt;Old status:&lt;/span&gt; &lt;span class="fail"&gt;FAIL&lt;/span&gt;&lt;br&gt;&lt;span class="old-message"&gt;Old message:&lt;/span&gt; Parent suite teardown failed:
lock stuck&lt;br&gt;</status>
</test>
<kw name="Fail" owner="BuiltIn" type="TEARDOWN">
<msg time="2026-12-31T07:25:02.833805" level="FAIL">lock stuck</msg>
<status status="FAIL" start="2026-12-31T07:25:02.833515" elapsed="0.000356">lock stuck</status>
</kw>
<status status="FAIL" elapsed="0.001062">Suite teardown failed:
lock stuck</status>
</suite>
<status status="FAIL" elapsed="0.007747"/>
</suite>
<statistics>
<total>
<stat pass="4" fail="3" skip="1">All Tests</stat>
</total>
<tag>
</tag>
<suite>
<stat name="T" id="s1" pass="4" fail="3" skip="1">T</stat>
<stat name="Inner" id="s1-s1" pass="4" fail="1" skip="1">T.Inner</stat>
<stat name="My Depot" id="s1-s1-s1" pass="4" fail="1" skip="1">T.Inner.My Depot</stat>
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
<msg time="2026-12-31T07:25:02.826528" level="WARN">Multiple tests with name 'Twin' executed in suite 'T.Inner.My Depot'.</msg>
<msg time="2026-12-31T07:25:02.830195" level="ERROR">Error in file '/ci/shop/t/setup.robot' on line 2: Importing library 'Nope' failed: ModuleNotFoundError: No module named 'Nope'
Traceback (most recent call last):
  None
</msg>
</errors>
</robot>
