import random

from flakypipe.tables.flakes import FLAKE_ATTRIBUTION, JUDGED_VERDICTS, MESSAGE_GROUPS, QUARANTINE
from flakypipe.tables.judged import FAILURES, TESTS
from flakypipe.tables.news import EVENTS
from tests.support.pipeline import results_of, rows_of, run_pipeline, write_csv


def three_months():
    chance = random.Random(4)
    flaky = {f"a.T{n}::t": chance.choices(["P", "F", "FP"], [40, n, 1], k=270) for n in range(6)}
    across_months = {f"b.T::t{n}": "P" * 88 + "F" * 10 + "P" * 130 + "F" * 42 for n in range(3)}
    return results_of(flaky | across_months, hours_apart=8, message="no luck", file="t.py")


def judged(snapshot):
    return [rows_of(snapshot, table) for table in (FAILURES, TESTS, QUARANTINE, MESSAGE_GROUPS, FLAKE_ATTRIBUTION)]


def test_later_nights_reuse_a_closed_month_and_equal_one_run_on_shuffled_rows(tmp_path):
    results, options = three_months(), {"judge_batch_failures": 1, "until": "attribute"}
    write_csv(tmp_path / "in-order/results.csv", results)
    write_csv(tmp_path / "shuffled/results.csv", random.Random(1).sample(results, len(results)))

    earlier = run_pipeline(tmp_path / "in-order", tmp_path / "nightly", "2026-05-10", **options)
    earlier.warehouse.publish(earlier.draft.release)
    later = run_pipeline(tmp_path / "in-order", tmp_path / "nightly", **options).draft
    at_once = run_pipeline(tmp_path / "shuffled", tmp_path / "rebuilt", **options).draft

    is_reused = [file in earlier.draft.files(JUDGED_VERDICTS) for file in later.files(JUDGED_VERDICTS)]
    assert is_reused == [True, False, False]
    assert all(judged(later))
    assert judged(later) == judged(at_once)


def test_a_history_without_failures_and_then_without_recent_results(tmp_path):
    write_csv(tmp_path / "source/results.csv", results_of({"a": "PPP", "b": "SSS"}))

    calm = run_pipeline(tmp_path / "source", tmp_path / "calm", until="attribute").draft
    idle = run_pipeline(tmp_path / "source", tmp_path / "idle", "2026-06-01", until="attribute").draft

    assert rows_of(calm, TESTS, "test_id", "status", "flake_rate") == {("a", "healthy", 0), ("b", "healthy", 0)}
    assert rows_of(calm, QUARANTINE) == rows_of(calm, FAILURES) == rows_of(idle, TESTS) == set()


def test_a_moved_file_keeps_its_quarantine_and_the_gate_knows_its_numbers(tmp_path, cli):
    histories = {
        "t.test_old::test_a": "PPFPP" * 6,
        "t.test_new::test_a": "." * 30 + "PP",
        "t.test_other::test_b": "P" * 32,
    }
    write_csv(tmp_path / "source/results.csv", results_of(histories, message="assert 7 == 8"))
    write_csv(
        tmp_path / "source/changes.csv", [{"commit": "c30", "path": f"t/test_{name}.py"} for name in ("old", "new")]
    )
    published = run_pipeline(tmp_path / "source", tmp_path / "warehouse").draft

    def gate(message):
        case = f'<testcase classname="t.test_new" name="test_a"><failure message="{message}"/></testcase>'
        (tmp_path / "now.xml").write_text(f'<testsuite name="pytest">{case}</testsuite>')
        flags = (
            "--warehouse",
            tmp_path / "warehouse",
            "--as-of",
            "2026-03-02",
            "--changed",
            "app.py",
            "--exit-code",
            1,
        )
        return cli("triage", tmp_path / "now.xml", *flags).exit_code

    assert rows_of(published, QUARANTINE, "test_id") == {("t.test_new::test_a",)}
    assert rows_of(published, EVENTS, "kind", "test_id") == {("quarantine", "t.test_old::test_a")}
    assert (gate("assert 7 == 8"), gate("assert 0 == 8")) == (0, 1)
