from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.histories import DAY

TEST = "tests.test_db::test_reads"


@pytest.fixture
def mark(gate):
    def marking(*words):
        result = gate.cli("mark", *words, "--reason", "the sandbox is down", "--to", "source")
        assert result.exit_code == 0, result.output

    return marking


def label(gate, *flags, **more):
    return gate.labels({TEST: "boom"}, "--source", "source", *flags, **more)[TEST]


@pytest.mark.parametrize("has_tables", [True, False])
@pytest.mark.parametrize("ending", ["unmuted", "fixed"])
def test_a_mute_holds_at_once_even_for_an_edited_test_until_a_later_mark(gate, mark, has_tables, ending):
    if has_tables:
        gate.publish({TEST: "PP"})
    mark("muted", TEST)
    assert label(gate, "--changed", "tests/test_db.py") == "muted+"
    mark(ending, TEST)
    assert label(gate) in ("new", "unknown")


@pytest.mark.parametrize(
    ("typed", "test_id", "is_muted"),
    [
        ("tests/test_db.py::test_reads", TEST, True),
        ("./tests/test_db.py::TestDb::test_reads[a.b]", "tests.test_db.TestDb::test_reads[a.b]", True),
        ("shop.CartTest#adds", "shop.CartTest::adds", True),
        ("TestAdds/twice", "example.com/shop::TestAdds/twice", True),
        ("cart.test.js > cart > adds", "cart.test.js::cart > adds", True),
        ("test_db.py::test_reads", TEST, False),
        ("tests/test_db.py::test_read", TEST, False),
    ],
)
def test_a_mute_takes_the_runners_own_id(gate, mark, typed, test_id, is_muted):
    mark("muted", typed)
    assert (gate.labels({test_id: "boom"}, "--source", "source") == {test_id: "muted+"}) == is_muted


def test_a_name_is_looked_up_in_the_tables(gate, monkeypatch):
    gate.publish(dict.fromkeys([TEST, "a::TestNew", "b::TestNew"], "PP"))
    monkeypatch.setenv("FLAKYPIPE_WAREHOUSE", str(gate.warehouse))

    def said(typed):
        return gate.cli("mark", "muted", typed, "--reason", "why", "--to", "source").stderr

    assert "Name one of: a::TestNew, b::TestNew" in said("TestNew")
    assert f"The nearest are: {TEST}" in said("tests/test_db.py::test_raeds")
    assert f"Marked {TEST} as muted" in said("test_db.py::test_reads")


def test_a_mute_expires(gate, mark):
    mark("muted", TEST, "--days", 2)
    today = datetime.now(UTC).date()
    assert [label(gate, as_of=today + timedelta(days)) for days in (1, 3)] == ["muted+", "unknown"]


def test_a_mute_can_be_of_one_variant(gate, mark):
    mark("muted", TEST, "--variant", "mac")
    assert [label(gate, "--variant", name) for name in ("mac", "macos", "")] == ["muted+", "unknown", "unknown"]


def test_a_mark_elsewhere_or_with_no_end_mutes_nothing(gate, mark):
    mark("muted", TEST)
    [file] = Path("source/marks").glob("*.json")
    Path("source/uploads").mkdir()
    Path("source/uploads/mark.json").write_text(text := file.read_text())
    file.write_text(text.replace("expires_at", "until"))
    assert label(gate) == "unknown"
    assert "muted needs expires_at" in gate.run("report.xml", "--source", "source").stderr


def test_a_mute_excuses_no_failure_that_hides_others(gate, mark):
    mark("muted", "tests.test_db")
    case = '<testcase classname="" name="tests.test_db"><error message="collection failure"/></testcase>'
    Path("report.xml").write_text(f'<testsuite name="pytest">{case}</testsuite>')
    [failure] = gate.json("report.xml", "--source", "source")["failures"]
    assert (failure["label"], failure["is_excused"]) == ("muted", False)


def test_a_fix_ends_quarantine_before_the_night(gate, mark):
    gate.publish({TEST: "P~P"}, quarantined={TEST: {"boom": 1}})
    Path("source").mkdir()
    assert label(gate) == "known_flaky+"
    mark("fixed", TEST)
    assert label(gate) == "new"


def test_a_break_on_main_names_the_marked_culprit_and_an_outage_is_no_break(gate, mark):
    gate.publish({TEST: "PP"})
    report = gate.report({TEST: "boom"})
    gate.cli("upload", report, "--to", "source", "--commit", "c2", "--run-id", "77", "--time", DAY)
    mark("culprit", "abc1234", "--test", TEST)
    [failure] = gate.json(report, "--source", "source", "--base", "c2", "--changed", "a.py")["failures"]
    assert failure["is_excused"]
    assert "culprit is abc1234" in failure["evidence"]
    mark("outage", "77")
    assert label(gate, "--base", "c2", "--changed", "a.py") == "new"


@pytest.mark.parametrize(
    "words",
    [
        ("culprit", "abc"),
        ("fixed", "a", "--days", 3),
        ("muted", " "),
        ("muted", "a", "--reason", ""),
        ("outage", "1", "--variant", "x"),
    ],
)
def test_a_mark_that_makes_no_sense_is_refused(gate, words):
    assert gate.cli("mark", "--reason", "why", "--to", "source", *words).exit_code
    assert not Path("source/marks").exists()
