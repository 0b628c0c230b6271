"""Read one source object, whatever it holds. Its content says what it is; its name does not."""

import hashlib
import json
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from flakypipe.config import Settings
from flakypipe.config.key_pattern import match_key
from flakypipe.core.run import RunMetadata
from flakypipe.core.titles import title_of
from flakypipe.errors import InputError
from flakypipe.readers.chunks import Chunk, Provenance, Rejection, Rows, SourceObject, Tally, report_chunks
from flakypipe.readers.content import Content
from flakypipe.readers.diagnosis_files import is_diagnoses, read_diagnoses
from flakypipe.readers.mark_files import FOLDER, is_mark, read_mark
from flakypipe.readers.reports import is_report, read_reports
from flakypipe.readers.reports.formats import allure
from flakypipe.readers.reports.retries import retry_key
from flakypipe.readers.reports.values import in_utc
from flakypipe.readers.tabular import read_table
from flakypipe.readers.uploads.envelope import DAMAGED, Members, is_upload, open_upload, reports_in, unpacked
from flakypipe.readers.uploads.manifest import GitManifest, RunManifest, StoredCommit
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES, COMMITS, DEPENDENCIES, DIAGNOSES, MARKS

# Raise the version when the same object would be read differently. Objects still in the source are then read again.
READER_VERSION: int = 4

# File managers, office programs, git and Hadoop leave files with these names beside data.
_IGNORED_NAMES = {".ds_store", "thumbs.db", "desktop.ini", ".gitkeep", ".gitignore", "_metadata", "_common_metadata"}
_IGNORED_PREFIXES = ("._", "~$", ".~lock.", "_success", "_started_", "_committed_")
_WORKBOOK_MARKS = (b"xl/workbook.xml", b"xl/worksheets/", b"xl/_rels/", b"opendocument.spreadsheet")
_BATCH_COMMITS = 10_000


def read_object(source_object: SourceObject, settings: Settings) -> Iterator[Chunk]:
    """Yield the object's chunks. Raise InputError if it is unreadable as a whole, which voids the earlier chunks."""
    content = source_object.content
    if _is_ignored_file(source_object.key) or (content.is_whole and not content.size):
        yield Tally(_fingerprint("nothing", source_object.key), 0)
    elif is_upload(content.head):
        yield from _upload_chunks(content, settings)
    elif is_mark(content.head):
        if not source_object.key.startswith(f"{FOLDER}/"):
            raise InputError(f"It is a mark, and marks count only under {FOLDER}/.")
        yield Rows(MARKS, pa.Table.from_pylist([asdict(read_mark(content))], MARKS.schema))
        yield Tally(content.digest, 1)
    elif is_diagnoses(content.head):
        found = read_diagnoses(content)
        yield Rows(DIAGNOSES, pa.Table.from_pylist(found, DIAGNOSES.schema))
        yield Tally(content.digest, len(found))
    elif content.head.startswith(b"PK") and any(mark in content.head for mark in _WORKBOOK_MARKS):
        raise InputError("It is a spreadsheet workbook. Save the sheet as CSV.")
    elif not content.head.startswith(b"PAR1") and is_report(content.head):
        run = _run_from_key(source_object, settings.key_pattern)
        rows_read = yield from report_chunks(
            read_reports(content.path, source_object.key), _as_own_job(run, source_object.key)
        )
        yield Tally(_report_fingerprint(source_object, run), rows_read)
    else:
        rows_read = yield from read_table(content, settings)
        yield Tally(content.digest, rows_read)


def has_fingerprint(source_object: SourceObject, fingerprint: str, settings: Settings) -> bool:
    """Say whether a table, or a report under a key pattern, has this fingerprint, without parsing its rows."""
    with suppress(InputError):
        if fingerprint == _report_fingerprint(source_object, _run_from_key(source_object, settings.key_pattern)):
            return True
    return fingerprint == source_object.content.digest


def _report_fingerprint(source_object: SourceObject, run: RunMetadata) -> str:
    stated = asdict(run) | {"time": run.time.isoformat() if run.is_time_given else None}
    del stated["committed_at"]  # No key holds this time, and stored fingerprints lack it.
    return _fingerprint(source_object.content.digest, stated)


def _as_own_job(run: RunMetadata, key: str) -> RunMetadata:
    """Give a report and its retries their own job. Another file of the run may come from another configuration."""
    work = retry_key(key.replace(f"/{run.attempt}/", "/"))
    return replace(run, job=f"{run.job}#{_fingerprint(work)[:8]}") if run.run_id else run


def _is_ignored_file(key: str) -> bool:
    name = PurePosixPath(key).name.lower()
    is_marker = name.startswith(_IGNORED_PREFIXES) and (not name.startswith("_") or "." not in name)
    return name in _IGNORED_NAMES or is_marker or name.endswith(".crc") or allure.is_side_file(name)


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _run_from_key(source_object: SourceObject, pattern: str | None) -> RunMetadata:
    if not pattern:
        raise InputError(
            "It is a test report, and nothing says which commit it tested. Send reports with `flakypipe upload`, "
            'or set key_pattern to where keys hold the commit, such as "{branch}/{commit}/{run_id}/**".'
        )
    fields = match_key(pattern, source_object.key)
    if fields is None:
        raise InputError(
            f"It is a test report whose key does not fit the key_pattern {pattern}. "
            "Move it, change the pattern, or send it with `flakypipe upload`."
        )
    return RunMetadata(
        commit=fields["commit"],
        time=_time_in_key(fields["timestamp"]) if "timestamp" in fields else source_object.modified_at,
        is_time_given="timestamp" in fields,
        branch=fields.get("branch", "").removeprefix("refs/heads/"),
        attempt=int(fields["attempt"]) if "attempt" in fields else None,
        run_id=fields.get("run_id", ""),
        job=fields.get("job", ""),
        shard=fields.get("shard", ""),
        variant=fields.get("variant", ""),
    )


def _time_in_key(text: str) -> datetime:
    try:
        is_unix_time = text.isdecimal() and len(text) == 10
        time = datetime.fromtimestamp(int(text), UTC) if is_unix_time else datetime.fromisoformat(text)
    except ValueError:
        raise InputError("The {timestamp} in its key is neither Unix time nor like 20260301T143000Z.") from None
    return in_utc(time)


def _upload_chunks(content: Content, settings: Settings) -> Iterator[Chunk]:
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
    """Read dependency rows with the upload's branch, and with its variant and commit where a row has none."""

    def completed(table: Table, rows: pa.Table) -> pa.Table:
        if table is not DEPENDENCIES:
            raise InputError(DAMAGED)
        known = {
            "variant": pc.if_else(pc.equal(rows["variant"], ""), manifest.variant, rows["variant"]),
            "commit": rows["commit"].fill_null(manifest.commit),
            "branch": pa.repeat(manifest.branch, len(rows)),
        }
        return pa.table({name: known.get(name, rows[name]) for name in table.names})

    return read_table(content, settings, completed)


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
