<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="14" failures="5" errors="0" time="0.019706431">
    <testsuite name="src/a.test.js" timestamp="2026-12-31T07:24:43.726Z" hostname="vm" tests="8" failures="1" errors="0" skipped="2" time="0.012786546">
        <testcase classname="src/a.test.js" name="top" time="0.000935213">
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; in &gt; counts" time="0.00012277">
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; in &gt; weighs" time="0.009644174">
            <failure message="expected 1 to be 2 // Object.is equality" type="AssertionError">
AssertionError: expected 1 to be 2 // Object.is equality

- Expected
+ Received

- 2
+ 1

            </failure>
            <failure message="expected 1 to be 2 // Object.is equality" type="AssertionError">
AssertionError: expected 1 to be 2 // Object.is equality

- Expected
+ Received

- 2
+ 1

            </failure>
            <failure message="expected 1 to be 2 // Object.is equality" type="AssertionError">
AssertionError: expected 1 to be 2 // Object.is equality

- Expected
+ Received

- 2
+ 1

            </failure>
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; flakes" time="0.000562465">
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; skips" time="0">
            <skipped/>
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; todo" time="0">
            <skipped/>
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; xf" time="0.000123642">
        </testcase>
        <testcase classname="src/a.test.js" name="depot &gt; leaks" time="0.000120336">
        </testcase>
    </testsuite>
    <testsuite name="src/b.test.js" timestamp="2026-12-31T07:24:43.743Z" hostname="vm" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="src/b.test.js" name="src/b.test.js" time="0">
            <failure message="Cannot find package &apos;nope&apos; imported from &apos;/ci/shop/src/b.test.js&apos;" type="Error">
Error: Cannot find package &apos;nope&apos; imported from &apos;/ci/shop/src/b.test.js&apos;

⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯
Serialized Error: { code: &apos;ERR_MODULE_NOT_FOUND&apos; }
Caused by: Error: Failed to load url nope (resolved id: nope) in /ci/shop/src/b.test.js. Does the file exist?
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="src/c.test.js" timestamp="2026-12-31T07:24:43.748Z" hostname="vm" tests="5" failures="3" errors="0" skipped="1" time="0.006919885">
        <testcase classname="src/c.test.js" name="d &gt; fine" time="0.00086377">
        </testcase>
        <testcase classname="src/c.test.js" name="d &gt; bad" time="0.003640015">
            <failure message="own" type="Error">
Error: own
            </failure>
        </testcase>
        <testcase classname="src/c.test.js" name="e &gt; never" time="0">
            <skipped/>
        </testcase>
        <testcase classname="src/c.test.js" name="d" time="0.005628944">
            <failure message="lock stuck" type="Error">
Error: lock stuck
            </failure>
        </testcase>
        <testcase classname="src/c.test.js" name="e" time="0.00043715">
            <failure message="no db" type="Error">
Error: no db
            </failure>
        </testcase>
    </testsuite>
</testsuites>
