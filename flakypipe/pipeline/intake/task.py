"""Read a list of objects and store their rows, as one executor task."""

import hashlib
import json
import secrets
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.core.privacy import mask_text
from flakypipe.errors import InputError, StorageError, UnreadableObject
from flakypipe.pipeline.intake.buffers import Buffers
from flakypipe.readers.chunks import Provenance, Rejection, Rows, SourceObject, Tally
from flakypipe.readers.objects import READER_VERSION, has_fingerprint, read_object
from flakypipe.readers.tabular.kinds import UnusableResults
from flakypipe.storage import Entry, Store
from flakypipe.tables.inputs import CHANGES, COMMITS, DEPENDENCIES, DIAGNOSES, MARKS
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import (
    LEDGER,
    READ_CHANGES,
    READ_COMMITS,
    READ_DIAGNOSES,
    READ_MARKS,
    READ_REJECTIONS,
    UNREAD_OBJECTS,
)
from flakypipe.warehouse.files import FileWriter
from flakypipe.warehouse.release import DataFile

_REJECTIONS_PER_BATCH = 100_000


@dataclass
class Read:
    """A read is one row of the ledger."""

    key_digest: str
    path: str
    version: str
    reading: str
    read_id: int
    read_at: datetime
    received_at: datetime
    content_digest: str | None = None
    fingerprint: str = ""
    key_id: str | None = None
    rows_read: int = 0
    rows_rejected: int = 0
    first_reason: str | None = None
    root: str | None = None
    origin: str | None = None
    parent: str | None = None

    @property
    def rows_kept(self) -> int:
        return self.rows_read - self.rows_rejected


# Each pair is an object to read, and the ledger's row for its key, if there is one.
Wanted = tuple[Entry, Read | None]


@dataclass(frozen=True)
class Loss:
    """A loss counts the rows of one object that were rejected tonight."""

    key_digest: str
    path: str
    rows: int
    reason: str
    # This is set for a table whose rows could not even be counted, and which so counts as one row.
    is_whole_table: bool


@dataclass(frozen=True)
class ReadOutput:
    """A task returns an index of what it stored, and the commits, which the driver keeps in one file."""

    ledger: pa.Table
    unread: pa.Table
    batches: pa.Table
    commits: pa.Table
    files: dict[str, list[DataFile]]
    losses: list[Loss]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def reading_digest(settings: Settings, reader_version: int = READER_VERSION) -> str:
    return digest(json.dumps([reader_version, settings.reading_choices], sort_keys=True))


def key_id(settings: Settings) -> str:
    return settings.anonymizer.key_id if settings.anonymizer else ""


def read_objects(wanted: list[Wanted], source: Store, writer: FileWriter, settings: Settings) -> ReadOutput:
    task, copies = _Task(settings, Buffers(writer)), source.local_copies(entry for entry, _ in wanted)
    reads = [asdict(read) for each, copy in zip(wanted, copies, strict=True) if (read := task.fetch(*each, copy))]
    task.buffers.flush()
    return ReadOutput(
        pa.Table.from_pylist(reads, LEDGER.schema),
        pa.Table.from_pylist(task.unread, UNREAD_OBJECTS.schema),
        task.buffers.batches,
        pa.concat_tables(task.commits),
        dict(task.buffers.files),
        task.losses,
    )


class _Task:
    def __init__(self, settings: Settings, buffers: Buffers) -> None:
        self.settings, self.buffers = settings, buffers
        self.reading = reading_digest(settings)
        self.with_these_settings = {reading_digest(settings, version) for version in range(1, READER_VERSION + 1)}
        self.commits = [READ_COMMITS.schema.empty_table()]
        self.unread: list[dict[str, str | None]] = []
        self.losses: list[Loss] = []
        self._lacks_a_part = self._is_unusable_table = False

    def fetch(self, entry: Entry, earlier: Read | None, copy: AbstractContextManager[Path]) -> Read | None:
        """Read one object, and return its new row of the ledger, or None if the ledger stays as it is."""
        try:
            if entry.problem:
                raise UnreadableObject(entry.problem)
            with copy as file:
                return self._read(entry, earlier, file)
        except UnreadableObject as error:
            # An object that was read and has since been archived, for example, leaves nothing missing.
            if earlier and earlier.version == entry.version:
                self._record_unread(entry, None, self.reading)
            else:
                self._record_unread(entry, str(error), None)
            return None

    def _read(self, entry: Entry, earlier: Read | None, file: Path) -> Read | None:
        source_object, is_same = SourceObject(entry.key, entry.modified_at, file), False
        self._lacks_a_part = self._is_unusable_table = False
        try:
            is_same = bool(earlier and self._is_unchanged(source_object, entry, earlier))
            if earlier and is_same:
                if earlier.reading == self.reading and earlier.key_id in (None, key_id(self.settings)):
                    return replace(earlier, version=entry.version)
                source_object = SourceObject(entry.key, earlier.received_at, file)
            read = self._store(source_object, self._begin(entry, source_object))
        except (StorageError, OSError, MemoryError):
            raise  # These errors are temporary, so the object must be tried again.
        except Exception as error:
            # One odd file must not stop every night. Another error's text could quote an author.
            bug = f"flakypipe failed on this file with {type(error).__name__}. Please report it as a bug."
            self._is_unusable_table = isinstance(error, UnusableResults)
            read = self._begin(entry, source_object)  # A new read id orphans what the object yielded before it failed.
            read.fingerprint, read.rows_read = read.key_digest, 1
            self._reject(read, [Rejection(str(error) if isinstance(error, InputError) else bug)])
        with suppress(InputError):
            read.content_digest = source_object.content.digest

        if earlier and self._is_worse(read, earlier, is_same):
            self._record_unread(entry, f"{read.first_reason} What was read from it before still counts.", self.reading)
            self._note_loss(read, earlier.rows_kept - read.rows_kept)
            return None
        # Rows that were rejected before are not tonight's.
        known = earlier.rows_rejected if earlier and (is_same or earlier.version == entry.version) else 0
        self._note_loss(read, read.rows_rejected - known)
        return read

    def _is_unchanged(self, source_object: SourceObject, entry: Entry, earlier: Read) -> bool:
        if earlier.content_digest:
            return earlier.content_digest == source_object.content.digest
        return earlier.version == entry.version or has_fingerprint(source_object, earlier.fingerprint, self.settings)

    def _is_worse(self, read: Read, earlier: Read, is_same: bool) -> bool:
        """Say whether to keep the earlier read. A corrected object or a better reader may rightly give fewer rows."""
        is_setting_at_fault = is_same and earlier.reading not in self.with_these_settings
        is_cut_short = self._lacks_a_part and not is_same
        has_lost_rows = read.rows_kept < earlier.rows_kept and read.rows_rejected > 0
        return has_lost_rows and (not read.rows_kept or is_setting_at_fault or is_cut_short)

    def _record_unread(self, entry: Entry, reason: str | None, reading: str | None) -> None:
        named = {"key_digest": digest(entry.key), "path": _path(entry), "version": entry.version}
        self.unread.append(named | {"reading": reading, "reason": reason and mask_text(reason)})

    def _note_loss(self, read: Read, rows: int) -> None:
        if rows > 0:
            self.losses.append(Loss(read.key_digest, read.path, rows, read.first_reason or "", self._is_unusable_table))

    def _begin(self, entry: Entry, source_object: SourceObject) -> Read:
        read_id, now = secrets.randbits(63), datetime.now(UTC)
        return Read(
            digest(entry.key), _path(entry), entry.version, self.reading, read_id, now, source_object.modified_at
        )

    def _store(self, source_object: SourceObject, read: Read) -> Read:
        rejections: list[Rejection] = []
        sequence = 0
        for chunk in read_object(source_object, self.settings):
            if isinstance(chunk, Tally):
                read.fingerprint, read.rows_read = chunk.fingerprint, chunk.rows_read
            elif isinstance(chunk, Provenance):
                read.received_at = chunk.uploaded_at or read.received_at
                if lineage := chunk.lineage:
                    read.root, read.origin, read.parent = lineage.root, lineage.origin, lineage.parent
            elif isinstance(chunk, Rejection):
                rejections.append(chunk)
            elif len(chunk.rows):
                self._keep(read, chunk, sequence)
                sequence += len(chunk.rows)
            if len(rejections) >= _REJECTIONS_PER_BATCH:
                self._reject(read, rejections)
                rejections = []
            self.buffers.flush_if_full()
        if rejections:
            self._reject(read, rejections)
        return read

    def _keep(self, read: Read, chunk: Rows, sequence: int) -> None:
        if chunk.table is COMMITS:
            read.key_id = key_id(self.settings)
            self.commits.append(chunk.rows.append_column("read_id", pa.repeat(read.read_id, len(chunk.rows))))
        elif chunk.table is CHANGES:
            self.buffers.add(READ_CHANGES, chunk.rows, read.read_id)
        elif chunk.table is DEPENDENCIES:
            self.buffers.add_dependencies(chunk.rows, read.read_id)
        elif chunk.table is DIAGNOSES:
            self.buffers.add(READ_DIAGNOSES, chunk.rows, read.read_id)
        elif chunk.table is MARKS:
            self.buffers.add(READ_MARKS, chunk.rows, read.read_id)
        else:
            self.buffers.add_results(chunk.rows, read.read_id, sequence)

    def _reject(self, read: Read, rejections: list[Rejection]) -> None:
        rows = [{"path": read.path, "row": each.row, "reason": each.reason} for each in rejections]
        self.buffers.add(READ_REJECTIONS, pa.Table.from_pylist(rows, REJECTED_INPUTS.schema), read.read_id)
        read.rows_rejected += sum(each.rows_lost for each in rejections)
        where = f"row {rejections[0].row}: " if rejections[0].row else ""
        read.first_reason = read.first_reason or where + mask_text(rejections[0].reason)
        self._lacks_a_part |= any(each.row is None and each.rows_lost for each in rejections)


def _path(entry: Entry) -> str:
    return mask_text(entry.key.encode(errors="replace").decode())
