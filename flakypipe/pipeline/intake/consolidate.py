"""Reduce what was read besides results to the rows that count: changed files, authors, titles and rejected inputs."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.marks import Mark
from flakypipe.core.privacy import Anonymizer, mask_text
from flakypipe.core.text import counted
from flakypipe.core.titles import pull_request_in
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES, DIAGNOSES, MARKS
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import (
    AUTHORS,
    BATCHES,
    LEDGER,
    READ_CHANGES,
    READ_COMMITS,
    READ_DIAGNOSES,
    READ_MARKS,
    READ_REJECTIONS,
    READ_RESULTS,
    UNREAD_OBJECTS,
)
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.counted import (
    counted_batches,
    counted_commits,
    is_counted_read,
    is_misdated,
    with_commit_names,
)

_FOREIGN = (
    "It was uploaded from another repository: it shares no commit or remote with the first uploads. If it is ours, "
    "run upload-git in a whole clone, or withdraw those uploads."
)


def consolidate(draft: Draft, settings: Settings) -> None:
    commits = counted_commits(draft)
    _keep_authors(draft, commits, settings.anonymizer)
    _keep_titles(draft, commits, settings.publish_messages)
    changes = pa.concat_tables([CHANGES.schema.empty_table(), *counted_rows(draft, READ_CHANGES, CHANGES)])
    draft.put(CHANGES, with_commit_names(changes, draft).group_by(CHANGES.names, use_threads=False).aggregate([]))
    _list_rejections(draft)


def _keep_titles(draft: Draft, commits: pa.Table, publishes_text: bool) -> None:
    is_known = (pc.field("title") != "") & (pc.field("timestamp").cast(pa.date32()) <= draft.release.as_of)
    titles = commits.filter(is_known).group_by("commit").aggregate([("title", "min")])
    rows = [
        {"commit": commit, "title": mask_text(title) if publishes_text else "", "pull_request": pull_request_in(title)}
        for commit, title in zip(titles["commit"].to_pylist(), titles["title_min"].to_pylist(), strict=True)
    ]
    draft.put(COMMIT_TITLES, rows)


def _keep_authors(draft: Draft, commits: pa.Table, anonymizer: Anonymizer | None) -> None:
    is_usable = pc.field("author").is_valid() & (pc.field("key_id") == (anonymizer.key_id if anonymizer else ""))
    authors = commits.filter(is_usable).group_by("commit").aggregate([("author", "min"), ("is_by_bot", "min")])
    draft.put(AUTHORS, authors.rename_columns({"author_min": "author", "is_by_bot_min": "is_by_bot"}))
    if anonymizer is None and len(commits):
        draft.note("Authors are left out, because FLAKYPIPE_ANONYMIZATION_KEY is not set.")
    elif anonymizer and len(commits.filter(pc.field("key_id") != anonymizer.key_id)):
        draft.note("Some authors were pseudonymized with another key and are left out.")


def counted_rows(snapshot: Snapshot, stored: Table, shaped_as: Table) -> Iterator[pa.Table]:
    is_counted = pc.field("batch_id").isin(counted_batches(snapshot, stored)["batch_id"].combine_chunks())
    return (pa.table(rows).filter(is_counted).select(shaped_as.names) for rows in snapshot.batches(stored))


def _list_rejections(draft: Draft) -> None:
    ledger = draft.read(LEDGER)
    whole = [
        *draft.read(UNREAD_OBJECTS, ["path", "reason"]).drop_null().to_pylist(),
        *({"path": path, "reason": _FOREIGN} for path in ledger.filter(pc.field("is_foreign"))["path"].to_pylist()),
        *_misdated(draft, ledger),
    ]
    parts = (
        [pa.Table.from_pylist(whole, REJECTED_INPUTS.schema)],
        counted_rows(draft, READ_REJECTIONS, REJECTED_INPUTS),
    )
    draft.set_files(REJECTED_INPUTS, draft.writer.write(REJECTED_INPUTS, (rows for part in parts for rows in part)))

    troubled = ledger.filter(is_counted_read(draft) & pc.field("first_reason").is_valid())
    worst_first = troubled.sort_by([("rows_rejected", "descending"), ("path", "ascending")]).to_pylist()
    if listed := [*({"path": row["path"], "reason": row["first_reason"]} for row in worst_first), *whole]:
        draft.note(
            f"{counted(len({row['path'] for row in listed}), 'file')} could not be read in full; the table "
            f"rejected_inputs lists all. {listed[0]['path']}: {listed[0]['reason']}"
        )


def _misdated(snapshot: Snapshot, ledger: pa.Table) -> Iterator[dict[str, str]]:
    batches = snapshot.read(BATCHES, ["read_id", "first_at", "rows"]).rename_columns({"first_at": "timestamp"})
    commits = snapshot.read(READ_COMMITS, ["read_id", "timestamp"])
    for noun, rows in (("result", batches), ("commit", commits.append_column("rows", pa.repeat(1, len(commits))))):
        misdated = rows.filter(is_counted_read(snapshot) & is_misdated(snapshot, "timestamp"))
        misdated = misdated.append_column("day", misdated["timestamp"].cast(pa.date32()))
        by_day = misdated.group_by(["read_id", "day"]).aggregate([("rows", "sum")])
        for row in by_day.join(ledger.select(["read_id", "path"]), "read_id").to_pylist():
            why = "is in the future" if row["day"] > snapshot.release.as_of else "comes from a clock that was not set"
            yield {"path": row["path"], "reason": f"The date {row['day']} of {counted(row['rows_sum'], noun)} {why}."}


def keep_marks(draft: Draft, settings: Settings) -> None:
    """Keep the marks and diagnoses up to the end of its day. If no result is later, none waits for the next commit."""
    release = draft.release
    is_later = (pc.field("day") > release.as_of) & (pc.field("first_at") <= release.created_at)
    last_day = release.as_of if len(counted_batches(draft, READ_RESULTS).filter(is_later)) else date.max
    marks = (Mark(**row) for rows in counted_rows(draft, READ_MARKS, MARKS) for row in rows.to_pylist())
    kept = dict.fromkeys(mark.renamed(settings.aliases) for mark in marks if mark.marked_at.date() <= last_day)
    draft.put(MARKS, list(map(asdict, kept)))
    found = [
        row | {"test_id": settings.aliases.get(row["test_id"], row["test_id"])}
        for rows in counted_rows(draft, READ_DIAGNOSES, DIAGNOSES)
        for row in rows.to_pylist()
        if row["found_at"].date() <= last_day
    ]
    draft.put(DIAGNOSES, found)
