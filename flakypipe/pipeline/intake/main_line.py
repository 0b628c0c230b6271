"""Decide which uploads are another repository's, what each commit's full hash is, and which commits were abandoned."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.hashes import full_names
from flakypipe.readers.uploads.manifest import FIRST_SHALLOW_POSITION, GIT_KEY
from flakypipe.tables.declaration import Row
from flakypipe.tables.store import ABANDONED_COMMITS, BATCHES, COMMIT_NAMES, LEDGER, READ_CHANGES, READ_COMMITS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.counted import is_counted_read, with_commit_names


@dataclass(frozen=True)
class UploadIdentity:
    read_id: int
    # These are the commits that the upload lists or tested, and their parent.
    commits: Collection[str]
    root: str | None
    origin: str | None


def foreign_uploads(uploads: Sequence[UploadIdentity], tested: Collection[str]) -> set[int]:
    """Return the read ids of other repositories' uploads. Uploads that share a commit, root or origin belong together.

    `uploads` come oldest first, and ours is the first repository that has results. Another is foreign only on
    evidence: both have a root, or both an origin.
    """
    repositories = _repositories(uploads)
    named = [group for group in repositories if _known_of(group)]
    if len(named) < 2:
        return set()
    ours = next((group for group in named if any(each in tested for one in group for each in one.commits)), named[0])
    known = _known_of(ours)
    return {upload.read_id for group in named if group is not ours and known & _known_of(group) for upload in group}


def abandoned_commits(newest_first: Iterable[str], parents: Mapping[str, str]) -> set[str]:
    """Return the abandoned commits. At a fork, the main line follows the child that leads to the newer upload.

    A root's parent is the empty text. A commit whose parent is unknown is not in `parents`.
    """
    continued: set[str] = set()
    seen: set[str] = set()
    abandoned: set[str] = set()
    for tip in newest_first:
        line: list[str] = []
        commit: str | None = tip
        while commit is not None and commit not in seen:
            seen.add(commit)
            line.append(commit)
            commit = parents.get(commit)
        if commit in continued or commit in abandoned:
            abandoned.update(line)
        else:
            continued.update(parents[each] for each in line if each in parents)
    return abandoned


def _repositories(uploads: Sequence[UploadIdentity]) -> list[list[UploadIdentity]]:
    leaders = list(range(len(uploads)))

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    first_with: dict[str, int] = {}
    for number, upload in enumerate(uploads):
        for name in filter(None, (*upload.commits, upload.root, upload.origin)):
            one, other = sorted((leader(first_with.setdefault(name, number)), leader(number)))
            leaders[other] = one
    groups: dict[int, list[UploadIdentity]] = {}
    for number, upload in enumerate(uploads):
        groups.setdefault(leader(number), []).append(upload)
    return list(groups.values())


def _known_of(group: Sequence[UploadIdentity]) -> set[str]:
    return {kind for upload in group for kind in ("root", "origin") if getattr(upload, kind)}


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
    # A commits file is the team's own statement of the main line, so its commits are never abandoned.
    is_of_a_file = is_counted_read(draft) & ~pc.field("read_id").isin(pa.array(lines, pa.int64()))
    stated = with_commit_names(commits.filter(is_of_a_file), draft)["commit"].to_pylist()
    draft.put(ABANDONED_COMMITS, pa.table([sorted(_abandoned(ours).difference(stated))], ABANDONED_COMMITS.names))


def _is_named_as_upload(path: str) -> bool:
    """Say whether the path is named like an upload. This finds stored uploads that do not name their repository."""
    return bool(GIT_KEY.fullmatch(path) or _RUN_KEY.fullmatch(path))


def _by_read(rows: pa.Table, reads: list[Row]) -> defaultdict[int, list[Row]]:
    wanted = pc.field("read_id").isin(pa.array([read["read_id"] for read in reads], pa.int64()))
    columns = [name for name in ("read_id", "commit", "position", "timestamp") if name in rows.column_names]
    grouped = defaultdict(list)
    for row in rows.filter(wanted).select(columns).to_pylist():
        grouped[row["read_id"]].append(row)
    return grouped


def _described(read: Row, line: list[Row], tested: list[Row]) -> UploadIdentity:
    root = line[0]["commit"] if line and line[0]["position"] == 0 else read["root"]
    return UploadIdentity(
        read["read_id"], {read["parent"], *(row["commit"] for row in (*line, *tested))}, root, read["origin"]
    )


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
            parents.setdefault(ids[0], tip_at[start - 1])  # The upload continues from an earlier upload's tip.
        tip_at[line[-1]["position"]] = ids[-1]
    return abandoned_commits((line[-1]["commit"] for _, line in reversed(uploads)), parents)
