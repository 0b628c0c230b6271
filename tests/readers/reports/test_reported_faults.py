"""Users of other tools have met each of these faults."""

from datetime import UTC, datetime

import pytest

from flakypipe.core.run import RunMetadata
from tests.support.reports import (
    FAILURE,
    GRADLE,
    attempts,
    bazel_build,
    bazel_result,
    bazel_summary,
    case,
    read,
    result_rows,
    suite,
    verdicts,
    zipped,
)

UPLOADED = datetime(2026, 3, 10, 12, tzinfo=UTC)


def stored_time(stamp, **run):
    report = read(suite(case("t"), header=f'name="s" timestamp="{stamp}"'))
    (row,) = result_rows([report], RunMetadata("c1", UPLOADED, **run)).to_pylist()
    return row["timestamp"], row["time_source"]


def test_01_pytest_reruns_that_look_like_passes_are_failed_attempts():
    cases = case("flake"), case("flake"), case("broken"), case("broken", FAILURE)
    assert attempts(suite(*cases, header='name="pytest" tests="2"')) == {"a.B::flake": "FP", "a.B::broken": "FF"}


def test_02_a_gotestsum_rerun_is_one_flaky_test():
    report = suite(
        case("TestA", FAILURE, "x/p"), case("TestB", "", "x/p"), case("TestA", "", "x/p"), header='name="x/p"'
    )
    assert attempts(report) == {"x/p::TestA": "FP", "x/p::TestB": "P"}
    assert verdicts(report)["x/p::TestA"] == "FLAKY"


def test_03_surefire_flakes_and_reruns_are_attempts():
    report = suite(case("flake", "<flakyFailure/><flakyError/>"), case("broken", f"<rerunError/>{FAILURE}"))
    assert attempts(report) == {"a.B::flake": "FFP", "a.B::broken": "FF"}


def test_04_parameter_rows_stay_apart():
    report = suite(case("t(int)[1]", FAILURE), case("t(int)[2]"), header=GRADLE)
    assert verdicts(report) == {"a.B::t(int)[1]": "FAILED", "a.B::t(int)[2]": "PASSED"}


@pytest.mark.parametrize("header", [GRADLE, 'name="s"'])
def test_05_two_tests_with_one_name_collide_and_are_not_flaky(header):
    report = suite(case("adds two numbers", FAILURE), case("adds two numbers"), header=header)
    assert attempts(report) == {"a.B::adds two numbers": "F|P"}
    assert verdicts(report) == {"a.B::adds two numbers": "FAILED"}


def test_06_names_of_only_an_index_and_arguments_get_a_warning():
    report = suite(case("[1] x", FAILURE), case("[1] x"), header=GRADLE)
    assert verdicts(report) == {"a.B::[1] x": "FAILED"}
    assert "only an index" in read(report).notices[0]


def test_07_object_hashes_are_normalised_and_the_raw_name_is_kept():
    first, second = (read(suite(case(f"t[a.Graph@{address}]"))).cases[0] for address in ("1b6d3586", "4554617c"))
    assert first.test_id == second.test_id == "a.B::t[a.Graph@HASH]"
    assert first.raw_name == "a.B::t[a.Graph@1b6d3586]"


def test_08_an_alias_follows_a_rename_by_one_step():
    aliases = {"a.B::old": "a.B::new", "a.B::new": "a.B::newer"}
    assert verdicts(suite(case("old")), aliases=aliases) == {"a.B::new": "PASSED"}


@pytest.mark.parametrize(
    "stamp", ["", "last Tuesday", "1970-01-01T00:00:00", "1970-01-01T00:00:00Z", "2031-01-01T00:00Z"]
)
def test_09_a_missing_or_impossible_time_falls_back_to_the_upload(stamp):
    assert stored_time(stamp) == (UPLOADED, "upload")


def test_10_a_late_upload_keeps_the_time_of_the_run_unless_one_is_given():
    assert stored_time("2026-03-01T12:00:00+02:00") == (datetime(2026, 3, 1, 10, tzinfo=UTC), "report")
    assert stored_time("2026-03-01T12:00:00+02:00", is_time_given=True) == (UPLOADED, "given")


def test_11_a_time_with_no_zone_is_used_only_when_the_upload_is_further_off():
    assert stored_time("2026-03-10T04:00:00") == (UPLOADED, "upload")
    assert stored_time("2026-03-01T04:00:00") == (datetime(2026, 3, 1, 4, tzinfo=UTC), "report_without_zone")


def test_13_attempts_fold_across_the_files_of_a_run():
    trx = '<TestRun><Results><UnitTestResult testName="N.C.M" outcome="{}"/></Results></TestRun>'
    files = {"out/shop.trx": trx.format("Passed"), "out/Retries/a1/1/shop.trx": trx.format("Failed")}
    assert verdicts(zipped(files)) == {"N.C::M": "FLAKY"}


def test_14_a_huge_log_is_capped_and_the_verdicts_are_kept():
    log = "<![CDATA[" + "a line of the log\n" * 700_000 + "]]>"  # Past libxml's 10 MB.
    report = read(suite(case("loud", f"<failure>{log}</failure><system-out>{log}</system-out>"), case("after")))
    assert [entry.outcome for entry in report.cases] == ["FAILED", "PASSED"]
    assert 900 < len(report.cases[0].message) <= 1000
    assert report.problem is None


def test_15_illegal_characters_are_cleaned_and_the_report_says_so():
    report = read(suite(case("t", '<failure message="&#27;[31mred\x1b[0m & more"/>'), case("after")))
    assert [(entry.outcome, entry.message) for entry in report.cases] == [("FAILED", "red & more"), ("PASSED", "")]
    assert "illegal characters" in report.notices[0]
    assert report.problem is None


def test_16_unclosed_xml_keeps_its_complete_cases():
    report = read(f'<testsuite name="s">{case("done")}<testcase classname="a.B" name="killed">')
    assert [entry.test_id for entry in report.cases] == ["a.B::done"]
    assert "cut short" in report.problem


def test_17_the_runners_status_outranks_xml_that_passed():
    xml = suite('<testcase name="a/t" status="run" duration="1"/>', header='name="a/t"')
    assert verdicts(xml) == {"//a:t": "PASSED"}
    assert verdicts(xml, bazel_build(bazel_result("TIMEOUT"), bazel_summary("TIMEOUT"))) == {"//a:t": "ABORTED_BY_TOOL"}


@pytest.mark.parametrize("declared", ["UTF-16", "UTF-8"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_18_utf16_is_read_whatever_it_declares(declared, encoding):
    text = f'\ufeff<?xml version="1.0" encoding="{declared}"?>{suite(case("größe"))}'
    assert attempts(text.encode(encoding)) == {"a.B::größe": "P"}


@pytest.mark.parametrize(
    ("written", "duration_s"),
    [
        ("1,234.56", 1234.56),
        ("1.234,56", 1234.56),
        ("0,014", 0.014),
        ("2.5s", 2.5),
        ("NaN", None),
        ("-1", None),
        ("", None),
    ],
)
def test_19_durations_in_either_comma_style_and_a_bad_one_costs_no_verdict(written, duration_s):
    (entry,) = read(suite(case("t", FAILURE, attributes=f'time="{written}"'))).cases
    assert (entry.outcome, entry.duration_s) == ("FAILED", duration_s)


def test_20_a_nameless_case_is_never_a_pass():
    report = read(suite(case("t"), '<testcase time="0.000"/>', case("", FAILURE)))
    assert [(entry.test_id, entry.outcome) for entry in report.cases] == [("a.B::t", "PASSED"), ("a.B", "FAILED")]
    assert "no name" in report.problem
