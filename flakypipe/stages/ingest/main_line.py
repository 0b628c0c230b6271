"""Settle which uploads are another repository's, what each commit is called, and which commits were abandoned."""

import re
from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.analysis.lineage import Upload, abandoned_commits, foreign_uploads
from flakypipe.model.hashes import full_names
from flakypipe.readers.uploads.manifest import FIRST_SHALLOW_POSITION, GIT_KEY
from flakypipe.tables.store import ABANDONED_COMMITS, BATCHES, COMMIT_NAMES, LEDGER, READ_CHANGES, READ_COMMITS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.counted import counts, with_commit_names

Row = dict[str, Any]

_RUN_KEY = re.compile(r"(?:.*/)?uploads/[^/]+/[0-9a-f]{32}\.tar\.gz")


def settle_main_line(draft: Draft) -> None:
    ledger, batches, commits = draft.read(LEDGER), draft.read(BATCHES), draft.read(READ_COMMITS)
    tested = batches.filter(pc.field("commit").is_valid()).select(["read_id", "commit"])
    columns = ["read_id", "path", "received_at", "root", "origin", "parent"]
    reads = ledger.select(columns).sort_by([("received_at", "ascending"), ("path", "ascending")]).to_pylist()
    uploads = [read for read in reads if read["origin"] is not None or _is_named_as_upload(read["path"])]
    lines, tested_by = _by_read(commits.sort_by("position"), uploads), _by_read(tested, uploads)

    foreign = foreign_uploads(
        [_described(read, lines[read["read_id"]], tested_by[read["read_id"]]) for read in uploads],
        set(tested["commit"].unique().to_pylist()),
    )
    is_foreign = pc.is_in(ledger["read_id"], pa.array(foreign, pa.int64()))
    if ledger["is_foreign"] != is_foreign:
        draft.put(LEDGER, ledger.drop_columns("is_foreign").append_column("is_foreign", is_foreign))

    changed = (rows["commit"].unique() for rows in draft.batches(READ_CHANGES, ["commit"]))
    ids = pa.chunked_array([*tested["commit"].chunks, *commits["commit"].chunks, *changed], pa.string())
    names = full_names(ids.unique().to_pylist())
    draft.put(COMMIT_NAMES, pa.table([list(names), list(names.values())], schema=COMMIT_NAMES.schema))

    ours = [(read, line) for read in uploads if (line := lines[read["read_id"]]) and read["read_id"] not in foreign]
    # A commits file is the team's own word on what the main line is.
    is_of_a_file = counts(draft) & ~pc.field("read_id").isin(pa.array(lines, pa.int64()))
    stated = with_commit_names(commits.filter(is_of_a_file), draft)["commit"].to_pylist()
    draft.put(ABANDONED_COMMITS, pa.table([sorted(_abandoned(ours).difference(stated))], ABANDONED_COMMITS.names))


def _is_named_as_upload(path: str) -> bool:
    """Uploads that were stored before they told of their repository."""
    return bool(GIT_KEY.fullmatch(path) or _RUN_KEY.fullmatch(path))


def _by_read(rows: pa.Table, reads: list[Row]) -> defaultdict[int, list[Row]]:
    wanted = pc.field("read_id").isin(pa.array([read["read_id"] for read in reads], pa.int64()))
    columns = [name for name in ("read_id", "commit", "position", "timestamp") if name in rows.column_names]
    grouped = defaultdict(list)
    for row in rows.filter(wanted).select(columns).to_pylist():
        grouped[row["read_id"]].append(row)
    return grouped


def _described(read: Row, line: list[Row], tested: list[Row]) -> Upload:
    root = line[0]["commit"] if line and line[0]["position"] == 0 else read["root"]
    return Upload(read["read_id"], {read["parent"], *(row["commit"] for row in (*line, *tested))}, root, read["origin"])


def _abandoned(uploads: list[tuple[Row, list[Row]]]) -> set[str]:
    uploads = sorted(uploads, key=lambda upload: (upload[0]["received_at"], upload[1][-1]["timestamp"]))
    parents: dict[str, str] = {}
    tip_at = {-1: ""}
    for read, line in uploads:
        ids, start = [row["commit"] for row in line], line[0]["position"]
        parents |= zip(ids[1:], ids, strict=False)
        if read["parent"] is not None:
            parents[ids[0]] = read["parent"]
        elif start < FIRST_SHALLOW_POSITION and start - 1 in tip_at:
            parents.setdefault(ids[0], tip_at[start - 1])  # It carried on from an earlier upload's tip.
        tip_at[line[-1]["position"]] = ids[-1]
    return abandoned_commits((line[-1]["commit"] for _, line in reversed(uploads)), parents)
