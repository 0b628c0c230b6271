<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="Linux-unknown"
	tests="9"
	failures="3"
	disabled="1"
	skipped="4"
	hostname="vm"
	time="0"
	timestamp="2026-12-31T07:24:40"
	>
	<testcase name="counts" classname="counts" time="0.0017133" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="weighs" classname="weighs" time="0.00139914" status="fail">
		<failure message=""/>
		<system-out>scale
</system-out>
	</testcase>
	<testcase name="slow" classname="slow" time="0.202301" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="missing" classname="missing" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: /nope</system-out>
	</testcase>
	<testcase name="off" classname="off" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="skips" classname="skips" time="0.00175209" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="skipre" classname="skipre" time="0.00206604" status="notrun">
		<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>
		<system-out>SKIPME
</system-out>
	</testcase>
	<testcase name="needs" classname="needs" time="0" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<system-out>Failed test dependencies: weighs</system-out>
	</testcase>
	<testcase name="loud" classname="loud" time="0.00266815" status="fail">
		<failure message=""/>
		<system-out>1
</system-out>
	</testcase>
</testsuite>
