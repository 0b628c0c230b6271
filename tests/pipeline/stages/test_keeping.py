"""What is stored stays as it is, whatever happens to the source or the settings."""

import os
import shutil
from datetime import UTC, datetime

import pytest

from flakypipe.config import Settings
from flakypipe.errors import InputError
from flakypipe.pipeline.intake.consolidate import consolidate
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import LEDGER, READ_RESULTS
from flakypipe.warehouse.counted import counted_batches
from tests.support.pipeline import START, counted, results_of, rows_of, write_csv

PATTERN = "junit/{commit}/**"
LENIENT = {"max_rejected_share": 1}


def write_report(source, commit, names="a", day=1):
    file = source / "junit" / commit / "report.xml"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"<testsuite>{''.join(f'<testcase name={name!r}/>' for name in names)}</testsuite>")
    os.utime(file, (0, datetime(2026, 3, day, tzinfo=UTC).timestamp()))
    return file


def days(draft):
    return [day.day for day in counted_batches(draft, READ_RESULTS)["day"].to_pylist()]


def rejected(draft):
    consolidate(draft, Settings())
    return dict(rows_of(draft, REJECTED_INPUTS, "path", "reason"))


def test_a_mistyped_pattern_is_refused_and_even_then_loses_nothing(source, night):
    for number in range(4):
        write_report(source, f"c{number}")
    night(key_pattern=PATTERN)
    with pytest.raises(InputError, match=r"4 of 4 rows .* does not fit the key_pattern"):
        night(key_pattern="junt/{commit}/**")

    draft = night(key_pattern="junt/{commit}/**", **LENIENT)
    assert counted(draft) == "aaaa"
    assert rejected(draft)["junit/c0/report.xml"].endswith("What was read from it before still counts.")
    assert len(rejected(night(key_pattern="junt/{commit}/**"))) == 4
    assert rejected(night(key_pattern=PATTERN)) == {}


def test_a_forgotten_word_loses_no_row(source, night):
    write_csv(source / "a.csv", results_of({"a": "PPP"}) + results_of({"b": "P"}, outcome="mauve"))
    night(outcome_words={"mauve": "PASSED"})
    assert counted(night()) == "aaab"


@pytest.mark.parametrize("spoil", [lambda _: b"\x89PNG\0\0", lambda data: data[:50], lambda _: b"\x1f\x8bno gzip"])
def test_a_spoiled_object_keeps_its_results_until_it_is_mended(source, night, spoil):
    file = write_report(source, "c0", "abc")
    night(key_pattern=PATTERN)
    file.write_bytes(spoil(file.read_bytes()))
    assert counted(night(key_pattern=PATTERN, **LENIENT)) == "abc"
    write_report(source, "c0", "x")
    assert counted(night(key_pattern=PATTERN)) == "x"


def test_touching_copying_or_reading_again_dates_nothing_anew(source, night, tmp_path):
    file = write_report(source, "c0", day=5)
    first = night(key_pattern=PATTERN)
    file.touch()
    shutil.copy(file, file.with_name("a.xml"))
    moved = shutil.copytree(source, tmp_path / "moved", copy_function=shutil.copy)

    second = night(source=moved, key_pattern=PATTERN)
    assert rows_of(first, LEDGER, "read_id") < rows_of(second, LEDGER, "read_id")
    assert days(second) == days(night(source=moved, key_pattern="*/{commit}/**")) == [5]

    write_report(moved, "c0", "b", day=9)
    assert 9 in days(night(source=moved, key_pattern=PATTERN))


def test_a_wholly_bad_night_fails_however_long_the_history(source, night):
    write_csv(source / "old.csv", results_of({"a": "P" * 200}))
    night()
    write_csv(source / "new.csv", results_of({"b": "PPP"}, outcome="mauve"))
    with pytest.raises(InputError, match=r"3 of 3 rows could not be read.*new\.csv"):
        night()
    (source / "new.csv").write_text("test_id,commit,time,outcome\nb,c1,2026-03-01,PASSED\n")
    with pytest.raises(InputError, match="missing the column timestamp"):
        night()


def test_odd_items_on_a_quiet_night_are_only_listed(source, night):
    write_csv(source / "old.csv", results_of({"a": "P" * 20}))
    night()
    (source / "logo.png").write_bytes(b"\x89PNG\0\0")
    (source / "loop").symlink_to("loop")
    (source / "dangling").symlink_to("later.txt")
    assert set(rejected(night())) == {"logo.png", "loop", "dangling"}

    write_csv(source / "later.txt", results_of({"b": "P"}))
    (source / "loop").unlink()
    assert set(rejected(night())) == {"logo.png"}


def test_an_archived_object_is_listed_and_read_once_restored(bucket, night, source):
    import boto3

    s3, name = boto3.Session().client("s3"), bucket.removeprefix("s3://")
    for key, storage in (("a", "STANDARD"), ("b", "GLACIER")):
        write_csv(source / key, results_of({key: "P"}))
        s3.put_object(Bucket=name, Key=key, Body=(source / key).read_bytes(), StorageClass=storage)
    draft = night(source=bucket)
    assert (counted(draft), list(rejected(draft))) == ("a", ["b"])

    s3.restore_object(Bucket=name, Key="b", RestoreRequest={"Days": 1})
    s3.put_object(Bucket=name, Key="a", Body=(source / "a").read_bytes(), StorageClass="GLACIER")
    draft = night(source=bucket, date_order="day-first")
    assert (counted(draft), rejected(draft)) == ("ab", {})


def test_a_wrong_date_moves_neither_the_day_nor_a_commit(source, night):
    rows = results_of({"a": "P" * 20})
    wrong = [rows[5] | {"test_id": "b", "timestamp": time} for time in ("2062-03-01", "1970-01-01", "1989-12-31")]
    write_csv(source / "a.csv", rows + wrong)
    write_csv(source / "commits.csv", [{"commit": "c5", "timestamp": "2062-03-01", "author": ""}])
    os.utime(write_report(source, "c5", "c"), (0, 0))

    draft = night(key_pattern=PATTERN)
    consolidate(draft, Settings())

    assert (counted(draft), draft.release.as_of) == ("a" * 20, START.date())
    listed = rows_of(draft, REJECTED_INPUTS)
    assert {row for _, row, _ in listed} == {None, 23, 24}
    assert {(path, reason) for path, row, reason in listed if not row} == {
        ("a.csv", "The date 2062-03-01 of 1 result is in the future."),
        ("commits.csv", "The date 2062-03-01 of 1 commit is in the future."),
        ("junit/c5/report.xml", "The date 1970-01-01 of 1 result comes from a clock that was not set."),
    }


@pytest.mark.parametrize(
    ("key", "rows", "reason"),
    [
        ("other.csv", results_of({"x": "PP", "y": "PP", "a": "P"}), "other tests"),
        ("a.csv", results_of({"a": "P", "b": "P"}, commit="z", timestamp="2026-04-01"), "other commits"),
        ("other.csv", results_of({"a": ".P", "b": ".P"}, commit="z"), "other commits"),
    ],
)
def test_another_repositorys_source_is_refused(source, night, tmp_path, key, rows, reason):
    write_csv(source / "a.csv", results_of({"a": "PPP", "b": "PPP"}))
    night()
    write_csv(tmp_path / "second" / key, rows)
    with pytest.raises(InputError, match=f"is not the source that .* {reason}"):
        night(source=tmp_path / "second")
    assert len(counted(night(source=tmp_path / "second", flags={"same_repository": True}))) >= len(rows)


def test_a_source_that_moved_and_expired_is_taken(source, night, tmp_path):
    write_csv(source / "a.csv", results_of({"a": "PP", "b": "PP"}))
    night()
    write_csv(tmp_path / "second/b.csv", results_of({"a": "..P", "b": "..P", "c": "..P"}))
    assert counted(night(source=tmp_path / "second")) == "aaabbbc"
