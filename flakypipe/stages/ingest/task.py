"""What one executor task does: read a list of objects and store their rows."""

import hashlib
import json
import secrets
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.errors import InputError, StorageError
from flakypipe.model.privacy import mask_addresses
from flakypipe.readers.objects import READER_VERSION, read_object
from flakypipe.readers.pieces import Rejection, Rows, SourceObject, Tally
from flakypipe.stages.ingest.buffers import Buffers
from flakypipe.storage import Entry, Store
from flakypipe.tables.inputs import CHANGES, COMMITS
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.tables.store import LEDGER, READ_CHANGES, READ_COMMITS, READ_REJECTIONS
from flakypipe.warehouse.files import FileWriter
from flakypipe.warehouse.release import DataFile

_REJECTIONS_PER_BATCH = 100_000


@dataclass
class Read:
    """One row of the ledger."""

    key_digest: str
    path: str
    version: str
    reading: str
    read_id: int
    read_at: datetime
    fingerprint: str = ""
    key_id: str | None = None
    rows_read: int = 0
    rows_rejected: int = 0
    first_reason: str | None = None


@dataclass(frozen=True)
class Harvest:
    """What a task hands back: an index of what it stored, and the commits, which the driver keeps in one file."""

    ledger: pa.Table
    batches: pa.Table
    commits: pa.Table
    files: dict[str, list[DataFile]]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def reading_digest(settings: Settings) -> str:
    return digest(json.dumps([READER_VERSION, settings.reading_choices], sort_keys=True))


def key_id(settings: Settings) -> str:
    return settings.anonymizer.key_id if settings.anonymizer else ""


def read_objects(entries: list[Entry], source: Store, writer: FileWriter, settings: Settings) -> Harvest:
    task = _Task(source, settings, Buffers(writer))
    reads = [asdict(task.read(entry)) for entry in entries]
    task.buffers.flush()
    ledger = pa.Table.from_pylist(reads, LEDGER.schema)
    return Harvest(ledger, task.buffers.batches, pa.concat_tables(task.commits), dict(task.buffers.files))


class _Task:
    def __init__(self, source: Store, settings: Settings, buffers: Buffers) -> None:
        self.source, self.settings, self.buffers = source, settings, buffers
        self.reading = reading_digest(settings)
        self.commits = [READ_COMMITS.schema.empty_table()]

    def read(self, entry: Entry) -> Read:
        try:
            with self.source.local_copy(entry.key) as file:
                return self._store(SourceObject(entry.key, entry.modified_at, file), self._begin(entry))
        except InputError as error:
            reason = str(error)
        except (StorageError, OSError, MemoryError):
            raise  # These pass, and the object must be tried again.
        except Exception as error:
            # One odd file must not stop every night. The error's text could quote an author.
            reason = f"flakypipe failed on this file with {type(error).__name__}. Please report it as a bug."
        # A new read id orphans whatever the object yielded before it failed.
        read = self._begin(entry)
        read.fingerprint, read.rows_read = read.key_digest, 1
        self._reject(read, [Rejection(reason)])
        return read

    def _begin(self, entry: Entry) -> Read:
        path = mask_addresses(entry.key.encode(errors="replace").decode())
        return Read(digest(entry.key), path, entry.version, self.reading, secrets.randbits(63), datetime.now(UTC))

    def _store(self, source_object: SourceObject, read: Read) -> Read:
        rejections: list[Rejection] = []
        sequence = 0
        for piece in read_object(source_object, self.settings):
            if isinstance(piece, Tally):
                read.fingerprint, read.rows_read = piece.fingerprint, piece.rows_read
            elif isinstance(piece, Rejection):
                rejections.append(piece)
            elif len(piece.rows):
                self._keep(read, piece, sequence)
                sequence += len(piece.rows)
            if len(rejections) >= _REJECTIONS_PER_BATCH:
                self._reject(read, rejections)
                rejections = []
            self.buffers.flush_if_full()
        if rejections:
            self._reject(read, rejections)
        return read

    def _keep(self, read: Read, piece: Rows, sequence: int) -> None:
        if piece.table is COMMITS:
            read.key_id = key_id(self.settings)
            self.commits.append(piece.rows.append_column("read_id", pa.repeat(read.read_id, len(piece.rows))))
        elif piece.table is CHANGES:
            self.buffers.add(READ_CHANGES, piece.rows, read.read_id)
        else:
            self.buffers.add_results(piece.rows, read.read_id, sequence)

    def _reject(self, read: Read, rejections: list[Rejection]) -> None:
        rows = [{"path": read.path, "row": each.row, "reason": each.reason} for each in rejections]
        self.buffers.add(READ_REJECTIONS, pa.Table.from_pylist(rows, REJECTED_INPUTS.schema), read.read_id)
        read.rows_rejected += sum(each.rows_lost for each in rejections)
        place = f"row {rejections[0].row}: " if rejections[0].row else ""
        read.first_reason = read.first_reason or place + mask_addresses(rejections[0].reason)
