from datetime import UTC, datetime

from flakypipe.core.run import RunMetadata
from flakypipe.readers.reports import Case, Report
from flakypipe.tables.inputs import RESULTS
from tests.support.reports import FAILURE, case, read, result_rows, suite

NOW = datetime(2026, 3, 10, tzinfo=UTC)


def test_each_attempt_is_a_row_with_the_metadata_of_its_run():
    report = read(suite(case("t", "<flakyFailure/>", attributes='time="2" file="B.java"'), case("t", FAILURE)))
    run = RunMetadata("c1", NOW, "main", "7", "unit", "2", 3, "linux", "c0")
    rows = result_rows([report], run)
    assert rows.schema == RESULTS.schema
    assert rows.select(["outcome", "occurrence", "duration_s", "message", "file"]).to_pydict() == {
        "outcome": ["FAILED", "PASSED", "FAILED"],
        "occurrence": [0, 0, 1],
        "duration_s": [None, 2.0, None],
        "message": ["", "", "boom"],
        "file": ["B.java", "B.java", ""],
    }
    of_run = ["commit", "branch", "run_id", "job", "shard", "attempt", "variant", "base_commit"]
    assert rows.select(of_run).to_pylist() == [{name: getattr(run, name) for name in of_run}] * 3


def test_the_variant_of_the_run_comes_before_that_of_the_report():
    report = Report("r", cases=[Case("t", "PASSED", variant="webkit")])
    variants = [
        result_rows([report], RunMetadata("c1", NOW, variant=v))["variant"][0].as_py() for v in ("", "webkit", "mac")
    ]
    assert variants == ["webkit", "webkit", "mac/webkit"]


def test_a_long_message_is_never_cut_inside_an_address():
    for padding in range(970, 1000):
        message = (
            read(suite(case("t", f"<failure>{'x' * padding} ada.lovelace@example.com and more</failure>")))
            .cases[0]
            .message
        )
        assert len(message) <= 1000
        assert "ada" not in message or "ada.lovelace@example.com" in message
