import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from flakypipe.pipeline.intake.compaction import MOST_SMALL_FILES
from flakypipe.tables.store import LEDGER, READ_REJECTIONS, READ_RESULTS
from tests.support.pipeline import counted, results_of, rows_of, run_pipeline, write_csv


def test_formats_are_told_apart_by_content(source, night):
    write_csv(source / "a.json", results_of({"a": "PF"}))
    (source / "b").write_bytes(gzip.compress("\n".join(map(json.dumps, results_of({"b": "P"}))).encode()))
    pq.write_table(pa.Table.from_pylist(results_of({"c": "PPP"})), source / "c.csv")
    (source / "topic/x/9fceb02/12").mkdir(parents=True)
    (source / "topic/x/9fceb02/12/report").write_text(
        '<testsuite timestamp="2026-03-01T10:00:00"><testcase name="d"/></testsuite>'
    )
    draft = night(key_pattern="{branch}/{commit}/{run_id}/**")
    assert counted(draft) == "aabcccd"
    assert ("d", "topic/x", "9fceb02", "12") in rows_of(draft, READ_RESULTS, "test_id", "branch", "commit", "run_id")


def test_a_second_run_reads_nothing(source, night):
    write_csv(source / "a.csv", results_of({"a": "PF"}))
    first, second = night(), night()
    assert rows_of(second, LEDGER) == rows_of(first, LEDGER)
    assert second.files(READ_RESULTS) == first.files(READ_RESULTS)


def test_equal_objects_count_once_and_equal_rows_twice(source, night):
    write_csv(source / "a.csv", results_of({"a": "P"}) * 2)
    shutil.copy(source / "a.csv", source / "copy.csv")
    assert counted(night()) == "aa"


def test_a_replaced_object_replaces_its_results_and_its_copy_takes_over(source, night):
    write_csv(source / "a.csv", results_of({"a": "PP"}))
    write_csv(source / "b.csv", results_of({"b": "PP"}))
    shutil.copy(source / "a.csv", source / "copy.csv")
    night()
    write_csv(source / "a.csv", results_of({"x": "P"}))
    write_csv(source / "b.csv", results_of({"y": "P"}))
    assert counted(night()) == "aaxy"


def test_a_deleted_object_keeps_its_results(source, night):
    write_csv(source / "a.csv", results_of({"a": "PP"}))
    night()
    (source / "a.csv").unlink()
    assert counted(night()) == "aa"


def test_an_emptied_object_withdraws_its_results(source, night):
    write_csv(source / "a.csv", results_of({"a": "P"}))
    write_csv(source / "b.csv", results_of({"b": "P"}))
    night()
    (source / "a.csv").write_bytes(b"")
    assert counted(night()) == "b"


def test_a_new_key_reads_only_the_commits_again_and_warns_about_erased_authors(source, night):
    write_csv(source / "a.csv", results_of({"a": "P"}))
    write_csv(source / "commits.csv", [{"commit": "c0", "timestamp": "2026-03-01", "author": "a@example.org"}])
    before, after = (night(anonymization_key=key, erased_authors=["0" * 64]) for key in ("old", "new"))
    read_again = rows_of(after, LEDGER, "path", "read_id") - rows_of(before, LEDGER, "path", "read_id")
    assert [path for path, _ in read_again] == ["commits.csv"]
    assert [len(draft.release.notices) for draft in (before, after)] == [0, 1]


def test_bad_rows_and_files_are_set_aside_until_a_setting_explains_them(source, night):
    rows = results_of({"a": "PPPPPPPPPP"})
    rows[3]["outcome"] = "mauve"
    write_csv(source / "a.csv", rows)
    (source / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    draft = night()
    assert counted(draft) == "a" * 9
    assert rows_of(draft, READ_REJECTIONS, "path", "row") == {("a.csv", 5), ("logo.png", None)}
    assert counted(night(outcome_words={"mauve": "PASSED"})) == "a" * 10


def test_many_small_files_become_one(source, night):
    for number in range(MOST_SMALL_FILES + 1):
        write_csv(source / f"{number}.csv", results_of({"a": "." * number + "P"}))
        draft = night()
    assert len(draft.files(READ_RESULTS)) == 1
    assert counted(draft) == "a" * (MOST_SMALL_FILES + 1)


def test_a_warehouse_inside_the_source_is_not_read_as_input(source):
    write_csv(source / "a.csv", results_of({"a": "P"}))
    run_pipeline(source, source / "warehouse", until="ingest")
    assert rows_of(run_pipeline(source, source / "warehouse", until="ingest").draft, LEDGER, "path") == {("a.csv",)}
