"""Read an upload as a stream of chunks."""

from collections.abc import Generator, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from flakypipe.config import Settings
from flakypipe.core.titles import title_of
from flakypipe.errors import InputError
from flakypipe.readers.chunks import Chunk, Provenance, Rejection, Rows, Tally, report_chunks
from flakypipe.readers.content import Content
from flakypipe.readers.tabular import read_table
from flakypipe.readers.uploads.envelope import DAMAGED, Members, open_upload, reports_in, unpacked
from flakypipe.readers.uploads.manifest import GitManifest, RunManifest, StoredCommit
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES, COMMITS, DEPENDENCIES

_BATCH_COMMITS = 10_000


def upload_chunks(content: Content, settings: Settings) -> Iterator[Chunk]:
    with open_upload(content) as (manifest, members):
        yield Provenance(manifest.uploaded_at, manifest.lineage)
        if isinstance(manifest, GitManifest):
            rows_read = yield from _git_chunks(manifest, members, settings)
            yield Tally(content.digest, rows_read)
        else:
            rows_read = yield from report_chunks(reports_in(manifest, members), manifest.run)
            for _, file in unpacked(manifest.dependencies, members):
                rows_read += yield from _dependency_chunks(manifest, Content.of(file), settings)
            yield from _changes([(manifest.commit, path) for path in manifest.changed_paths])
            yield Tally(manifest.fingerprint, rows_read + len(manifest.changed_paths))


def _dependency_chunks(
    manifest: RunManifest, content: Content, settings: Settings
) -> Generator[Rows | Rejection, None, int]:
    """Yield dependency rows with the upload's branch, and with its variant and commit where a row has none."""

    def completed(table: Table, rows: pa.Table) -> pa.Table:
        if table is not DEPENDENCIES:
            raise InputError(DAMAGED)
        known = {
            "variant": pc.if_else(pc.equal(rows["variant"], ""), manifest.variant, rows["variant"]),
            "commit": rows["commit"].fill_null(manifest.commit),
            "branch": pa.repeat(manifest.branch, len(rows)),
        }
        return pa.table({name: known.get(name, rows[name]) for name in table.names})

    return (yield from read_table(content, settings, completed))


def _git_chunks(manifest: GitManifest, members: Members, settings: Settings) -> Generator[Rows | Rejection, None, int]:
    anonymizer = settings.anonymizer
    # Pseudonyms made with another key would count one person as two.
    has_authors = anonymizer is not None and anonymizer.key_id == manifest.key_id
    if anonymizer and manifest.key_id and not has_authors:
        reason = "Its authors are left out: it was made with another anonymization key. Run upload-git with this one."
        yield Rejection(reason, rows_lost=0)
    lines = (line for member in members for line in member)
    rows_read = 0
    while batch := list(islice(lines, _BATCH_COMMITS)):
        try:
            commits = [StoredCommit.model_validate_json(line) for line in batch]
        except ValidationError:
            raise InputError(DAMAGED) from None
        rows_read += len(batch) + sum(len(commit.paths) for commit in commits)
        author = {"key_id": manifest.key_id} if has_authors else {"author": None}
        rows = [dict(commit) | author | {"title": title_of(commit.title)} for commit in commits]
        yield Rows(COMMITS, pa.Table.from_pylist(rows, COMMITS.schema))
        yield from _changes([(commit.commit, path) for commit in commits for path in commit.paths])
    return rows_read


def _changes(pairs: list[tuple[str, str]]) -> Iterator[Rows]:
    if pairs:
        yield Rows(CHANGES, pa.table(list(map(list, zip(*pairs, strict=True))), schema=CHANGES.schema))
