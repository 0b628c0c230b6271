"""Failed attempts, withdrawal, withheld messages, inherited histories and idle settings, over several nights."""

from datetime import timedelta

from flakypipe.history.packing import NON_PASSING
from flakypipe.pipeline.checkpoints import VERSIONS
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import TESTS
from flakypipe.tables.published import FAILED_ATTEMPTS, OUTCOMES
from flakypipe.tables.store import FIRST_AND_LAST_SEEN
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.retention import clean
from tests.support.objects import junit
from tests.support.pipeline import START, published_tables, results_of, rows_of, run_pipeline, stored_text, write_csv


def test_a_failure_names_its_object_and_withdrawing_that_leaves_no_trace(source, night, tmp_path):
    april = START + timedelta(days=31)
    write_csv(source / "march.csv", results_of({"a": "PFSB"}, message="harmless"))
    write_csv(source / "topic.csv", results_of({"a": ".F"}, start=april, commit="p", branch="topic", run_id="7"))
    write_csv(
        source / "leak.csv", results_of({"a": "F"}, start=april + timedelta(days=1), commit="z", message="TELLTALE")
    )
    columns = ("commit", "branch", "run_id", "outcome", "message", "path", "is_history")
    others = {
        ("c1", "", "", "FAILED", "harmless", "march.csv", True),
        ("c3", "", "", "FAILED_TO_BUILD", "harmless", "march.csv", True),
        ("p", "topic", "7", "FAILED", "", "topic.csv", False),
    }
    leaked = ("z", "", "", "FAILED", "TELLTALE", "leak.csv", True)
    assert rows_of(night(until="attribute"), FAILED_ATTEMPTS, *columns) == {*others, leaked}

    content = (source / "leak.csv").read_bytes()
    (source / "leak.csv").write_bytes(b"")
    assert rows_of(night(until="attribute"), FAILED_ATTEMPTS, *columns) == others
    clean(Warehouse(str(tmp_path / "warehouse")), keep_releases=1, grace=timedelta(0))
    assert "TELLTALE" not in stored_text(tmp_path / "warehouse")

    (source / "leak.csv").write_bytes(content)
    assert rows_of(night(until="classify"), FAILED_ATTEMPTS, *columns) == {*others, leaked}


def test_without_messages_none_is_published_and_idle_settings_are_named(source, tmp_path):
    write_csv(source / "a.csv", results_of({"old": ["P", "FP"] * 5}, message="TELLTALE"))
    write_csv(source / "b.csv", results_of({"b": "PF"}, message="disk full"))
    settings = {
        "aliases": {"old": "a", "olde": "a"},
        "infrastructure_patterns": ["disk", "dsik"],
        "quarantine_force": ["b*", "c*"],
        "quarantine_forbid": ["z"],
    }
    draft = run_pipeline(source, tmp_path / "warehouse", publish_messages=False, **settings).draft

    assert rows_of(draft, QUARANTINE, "test_id") == {("a",), ("b",)}
    assert ("INTERNAL_ERROR", 1) in rows_of(draft, OUTCOMES, "outcome", "results")
    assert "TELLTALE" not in str(published_tables(draft))
    holders = [folder.name for folder in (tmp_path / "warehouse/store").iterdir() if "TELLTALE" in stored_text(folder)]
    assert holders == ["read_results"]
    assert draft.release.notices == [
        "In the setting aliases, no test matches olde.",
        "In the setting infrastructure_patterns, no failure matches dsik.",
        "In the setting quarantine_force, no test of the window matches c*.",
        "In the setting quarantine_forbid, no test of the window matches z.",
    ]


def test_a_test_keeps_its_history_when_its_variants_become_known(source, night, cli, tmp_path):
    def upload(number, how, variant=""):
        (tmp_path / "report.xml").write_text(junit(test_a=how))
        time = (START + timedelta(hours=number)).isoformat()
        run = ("--commit", f"c{number}", "--branch", "main", "--time", time, "--variant", variant)
        assert cli("upload", tmp_path / "report.xml", "--to", source, *run).exit_code == 0

    for number, how in enumerate(["pass", "fail"] * 3 + ["pass"]):
        upload(number, how)
    night(until="classify")
    upload(7, "pass", "linux")
    upload(7, "fail", "mac")

    draft = night(until="audit")
    assert rows_of(draft, TESTS, "variant", "transitions") == {("linux", 6), ("mac", 7)}
    assert rows_of(draft, OUTCOMES, "outcome", "results") == {("PASSED", 5), ("FAILED", 4)}
    assert rows_of(draft, FAILED_ATTEMPTS, "commit", "variant") == {("c1", ""), ("c3", ""), ("c5", ""), ("c7", "mac")}


def test_reports_are_searched_for_new_variants_once_for_each_version(source, night, monkeypatch):
    def files():
        return night(until="classify", key_pattern="{commit}/{run_id}/**").files(FIRST_AND_LAST_SEEN)

    (source / "c0/7").mkdir(parents=True)
    (source / "c0/7/report.xml").write_text(junit(test_a="pass"))
    first = files()
    assert files() == first != []
    monkeypatch.setitem(VERSIONS, "variants", 0)
    assert files() not in (first, [])


def test_under_a_key_pattern_only_a_retry_answers_a_failure(source, night):
    for commit, passing in (("c0", "py312.xml"), ("c1", "py311-retry.xml")):
        (source / commit / "7").mkdir(parents=True)
        (source / commit / "7/py311.xml").write_text(junit(test_a="fail"))
        (source / commit / "7" / passing).write_text(junit(test_a="pass"))
    draft = night(until="classify", key_pattern="{commit}/{run_id}/**")
    assert rows_of(draft, NON_PASSING, "slot", "verdict") == {(0, "FAILED"), (1, "FLAKY")}
