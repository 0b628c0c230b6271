import subprocess
import sys

import pytest

from flakypipe.core.identity import pytest_node_id, pytest_test_id
from tests.support.reports import FAILURE, GRADLE, attempts, case, read, suite

PLAYWRIGHT = 'id="" name="" tests="1" failures="0" skipped="0" errors="0" time="1"'
PYTEST_SUITE = """
import pytest
runs = []

@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError

def test_flake():
    runs.append(1)
    assert len(runs) > 1

def test_broken(): assert 0

@pytest.mark.flaky(reruns=0)
def test_twice_broken(bad_teardown): assert 0

@pytest.mark.xfail
def test_known(): assert 0

class TestGroup:
    @pytest.mark.parametrize("text", ["a.b::c/d.py", "[é]"])
    def test_row(self, text): pass
"""


def test_real_pytest_with_reruns_gives_ids_that_lead_back_to_its_node_ids(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_a.py").write_text(PYTEST_SUITE, encoding="utf-8")
    (tmp_path / "tests/test_unloadable.py").write_text("import nothing_of_this_name")
    options = ["--reruns=1", "--continue-on-collection-errors", "--junitxml=out.xml", "-o", "junit_suite_name=mine"]
    plugins = ["--disable-plugin-autoload", "-p", "rerunfailures"]
    subprocess.run([sys.executable, "-m", "pytest", *options, *plugins], cwd=tmp_path, capture_output=True, check=False)
    expected = {
        "tests/test_unloadable.py": "B",
        "tests/test_a.py::test_flake": "FP",
        "tests/test_a.py::test_broken": "FF",
        "tests/test_a.py::test_twice_broken": "F",
        "tests/test_a.py::test_known": "S",
        "tests/test_a.py::TestGroup::test_row[a.b::c/d.py]": "P",
        "tests/test_a.py::TestGroup::test_row[[\\xe9]]": "P",
    }
    found = attempts((tmp_path / "out.xml").read_bytes())
    assert found == {pytest_test_id(node_id): marks for node_id, marks in expected.items()}
    assert set(map(pytest_node_id, found)) == set(expected)


def test_pytest_duplicates_that_the_header_counts_are_not_reruns():
    assert attempts(suite(case("t"), case("t"), header='name="pytest" tests="2"')) == {"a.B::t": "P|P"}


def test_two_workers_that_fail_in_teardown_are_not_taken_for_reruns():
    teardown = case("u", '<error message="failed on teardown with x"/>')
    report = suite(case("t"), case("t", FAILURE), teardown, teardown, header='name="pytest" tests="6"')
    assert attempts(report) == {"a.B::t": "P|F", "a.B::u": "F|F"}


def test_a_steady_pytest_failure_never_looks_flaky_wherever_its_report_is_cut():
    whole = suite(case("t"), case("t"), case("t", FAILURE), header='name="pytest" tests="1"')
    seen = {attempts(whole[:length]).get("a.B::t") for length in range(whole.index("<testcase"), len(whole))}
    # The one pass is a cut before anything shows that a rerun followed.
    assert seen == {None, "P", "F", "FF", "FFF"}


DIALECTS = {
    "gradle retry": (
        suite(case("t()", FAILURE), case("u()"), case("t()"), case("u()"), header=GRADLE),
        ("gradle", {"a.B::t": "FP", "a.B::u": "PP"}),
    ),
    "gradle failure after a pass": (
        suite(case("t()"), case("t()", FAILURE), header=GRADLE),
        ("gradle", {"a.B::t": "P|F"}),
    ),
    "surefire repeated name": (
        suite(case("t", FAILURE), case("t"), header='name="a.B" xsi:noNamespaceSchemaLocation="surefire.xsd"'),
        ("maven", {"a.B::t": "F|P"}),
    ),
    "go packages": (
        suite(
            '<properties><property name="go.version"/></properties>',
            case("TestMain", "<failure>FAIL\tx/p [build failed]</failure>", ""),
            case("TestSlow", '<error message="No test result found">panic: test timed out after 1s</error>', "p"),
            header='name="x/p"',
        ),
        ("go", {"x/p": "B", "x/p::TestSlow": "T"}),
    ),
    "nextest": (
        suite(
            case("m::strict", '<failure type="flaky failure"/><flakyFailure type="test failure"/>', "c::bin"),
            case("m::slow", '<failure type="test timeout"/>', "c::bin"),
            f'</testsuite><testsuite name="@setup-script:db">{case("db")}',
            root='name="nextest-run"',
        ),
        ("nextest", {"c::bin m::strict": "FP", "c::bin m::slow": "T"}),
    ),
    "playwright": (
        suite(
            case("[webkit] cart › adds", '<error message="Test timeout of 5ms exceeded."/>', "e2e\\a.spec.ts"),
            case("cart › known", '<properties><property name="fail"/></properties>', "e2e\\a.spec.ts"),
            header='name="e2e\\a.spec.ts" hostname="webkit"',
            root=PLAYWRIGHT,
        ),
        ("playwright", {"e2e/a.spec.ts › cart › adds [webkit]": "T", "e2e/a.spec.ts › cart › known [webkit]": "S"}),
    ),
    "old playwright": (
        suite(
            case("adds", "", "[webkit] › a.spec.ts:3:1 › cart › adds"),
            header='name="a.spec.ts" hostname=""',
            root=PLAYWRIGHT,
        ),
        ("playwright", {"a.spec.ts › cart › adds [webkit]": "P"}),
    ),
    "jest": (
        suite(
            case(" adds", "", " adds"),
            case("b.test.ts", "<error/>", "Test suite failed to run"),
            case("b.test.ts", "<failure/>", "Test suite failed to run"),
            root='name="jest tests"',
        ),
        ("jest", {"adds": "P", "b.test.ts": "B"}),
    ),
    "cypress": (
        suite(
            f'</testsuite><testsuite name="cart">{case("cart adds", FAILURE, "adds")}',
            header='name="Root Suite" file="a.cy.js"',
        ),
        ("cypress", {"a.cy.js::cart adds": "F"}),
    ),
    "mocha": (
        suite(case("adds", "", "cart adds"), header='name="cart" file="/ci/7/a.js"', root='name="Mocha Tests"'),
        ("mocha", {"cart adds": "P"}),
    ),
    "bazel shards": (
        suite(
            '<testcase name="a/t_shard_1/2" duration="1"><error/></testcase></testsuite>',
            '<testsuite name="a/t_shard_2/2"><testcase name="a/t_shard_2/2" duration="1"/>',
            header='name="a/t_shard_1/2"',
        ),
        ("bazel", {"//a:t": "F|P"}),
    ),
    "googletest": (
        suite(
            case("Fails", FAILURE * 2, "S", 'status="run"'),
            case("Skips", "", "S", 'status="run" result="skipped"'),
            case("Off", "", "S", 'status="notrun"'),
            header='name="S" disabled="1"',
        ),
        ("googletest", {"S::Fails": "F", "S::Skips": "S", "S::Off": "S"}),
    ),
    "ctest": (
        suite(
            case("off", "", "off", 'status="disabled"'),
            case("gone", '<skipped message="Unable to find executable"/>', "gone", 'status="notrun"'),
            header='name="(empty)" disabled="1"',
        ),
        ("ctest", {"off": "S", "gone": "B"}),
    ),
    "firebase": (
        suite(case("t", FAILURE, attributes='flaky="true"'), case("u", FAILURE * 2), header='flakes="1" hostname="h"'),
        ("firebase", {"a.B::t": "FP", "a.B::u": "FF"}),
    ),
    "phpunit data row": (
        suite(
            '<testsuite name="A\\B::t"><testcase name="t with data set #0" assertions="1"/></testsuite>',
            header='file="B.php"',
        ),
        ("phpunit", {"A\\B::t with data set #0": "P"}),
    ),
    "rspec": (
        suite(case("A::B adds", "", "spec.b_spec"), header='name="rspec2"'),
        ("rspec", {"spec.b_spec::A::B adds": "P"}),
    ),
    "xcode": (
        suite(case("t()", "", "t()"), header='name="App"', root='name="xcresult: App"'),
        ("xcode", {"App::t": "P"}),
    ),
    "status with no child": (suite(case("t", attributes='status="FAILED"')), ("junit", {"a.B::t": "F"})),
    "failed and skipped": (suite(case("t", f"{FAILURE}<skipped/>")), ("junit", {"a.B::t": "F"})),
    "suite that failed before any test": (suite("<error>no database</error>"), ("junit", {"s": "F"})),
}


@pytest.mark.parametrize(("report", "expected"), DIALECTS.values(), ids=DIALECTS)
def test_the_runner_is_recognised_and_its_cases_mean_what_it_means(report, expected):
    assert (read(report).runner, attempts(report)) == expected


def test_each_suite_of_a_merged_file_keeps_its_own_dialect():
    other = f'</testsuite><testsuite name="s">{case("u")}{case("u")}'
    assert attempts(suite(case("t"), case("t"), other, header='name="pytest"')) == {"a.B::t": "FP", "a.B::u": "P|P"}
