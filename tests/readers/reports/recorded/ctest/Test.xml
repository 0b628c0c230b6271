<?xml version="1.0" encoding="UTF-8"?>
<Site BuildName="Linux-unknown"
	BuildStamp="20261231-0724-Experimental"
	Name="vm"
	Generator="ctest-3.25.1"
	>
	<Testing>
		<StartDateTime>Dec 31 07:24 UTC</StartDateTime>
		<StartTestTime>1798701880</StartTestTime>
		<TestList>
			<Test>./counts</Test>
			<Test>./weighs</Test>
			<Test>./slow</Test>
			<Test>./missing</Test>
			<Test>./off</Test>
			<Test>./skips</Test>
			<Test>./skipre</Test>
			<Test>./needs</Test>
			<Test>./loud</Test>
		</TestList>
		<Test Status="passed">
			<Name>counts</Name>
			<Path>.</Path>
			<FullName>./counts</FullName>
			<FullCommandLine>/usr/bin/true</FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.0017133</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<Measurement>
					<Value></Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="failed">
			<Name>weighs</Name>
			<Path>.</Path>
			<FullName>./weighs</FullName>
			<FullCommandLine>/usr/bin/sh "-c" "echo scale; exit 1"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Exit Code">
					<Value>Failed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Exit Value">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.00139914</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>scale
</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="failed">
			<Name>slow</Name>
			<Path>.</Path>
			<FullName>./slow</FullName>
			<FullCommandLine>/usr/bin/sleep "5"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Exit Code">
					<Value>Timeout</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Exit Value">
					<Value>0</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.202301</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<Measurement>
					<Value></Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>missing</Name>
			<Path>.</Path>
			<FullName>./missing</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Unable to find executable</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Unable to find executable: /nope</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>off</Name>
			<Path>.</Path>
			<FullName>./off</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Disabled</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Disabled</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>skips</Name>
			<Path>.</Path>
			<FullName>./skips</FullName>
			<FullCommandLine>/usr/bin/sh "-c" "exit 77"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>SKIP_RETURN_CODE=77</Value>
				</NamedMeasurement>
				<Measurement>
					<Value></Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>skipre</Name>
			<Path>.</Path>
			<FullName>./skipre</FullName>
			<FullCommandLine>/usr/bin/echo "SKIPME"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>SKIP_REGULAR_EXPRESSION_MATCHED</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>SKIPME
</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>needs</Name>
			<Path>.</Path>
			<FullName>./needs</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Fixture dependency failed</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Failed test dependencies: weighs</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="failed">
			<Name>loud</Name>
			<Path>.</Path>
			<FullName>./loud</FullName>
			<FullCommandLine>/usr/bin/sh "-c" "seq 300; exit 1"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Exit Code">
					<Value>Failed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Exit Value">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.00266815</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>1
</Value>
				</Measurement>
			</Results>
		</Test>
		<EndDateTime>Dec 31 07:24 UTC</EndDateTime>
		<EndTestTime>1798701880</EndTestTime>
		<ElapsedMinutes>0</ElapsedMinutes>
	</Testing>
</Site>
