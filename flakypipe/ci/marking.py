"""Store marks in the source, and read them without waiting for the nightly run."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from flakypipe.ci.upload.sending import put_once
from flakypipe.config import Settings
from flakypipe.core.lookup import find, format_nearest, spellings
from flakypipe.core.marks import Mark
from flakypipe.errors import ConfigError, InputError, StorageError
from flakypipe.readers.content import Content
from flakypipe.readers.mark_files import FOLDER, as_stored, read_mark
from flakypipe.storage import Entry, Store, open_store
from flakypipe.storage.folder import UNFINISHED
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Snapshot, Warehouse

_READS_AT_ONCE = 10


def store_mark(source: Store, mark: Mark) -> None:
    data = as_stored(mark)
    put_once(source, f"{FOLDER}/{mark.marked_at:%Y%m%dT%H%M%S}-{hashlib.sha256(data).hexdigest()[:16]}.json", data)


def stored_id(typed: str, settings: Settings, warn: Callable[[str], None]) -> str:
    """Return the id that the tables use for a test. `typed` may be the runner's own id, such as a pytest node id."""
    forms = list(spellings(typed))
    unchecked = forms[-1] if ".py::" in typed else typed
    try:
        known = Warehouse(settings.warehouse).published().read(TESTS, ["test_id"])["test_id"].unique().to_pylist()
    except (ConfigError, StorageError):
        return unchecked
    if not (found := find(typed, known)):
        warn(f"The tables do not know this test.{format_nearest(typed, known)}")
    return found or unchecked


def published_marks(snapshot: Snapshot | None) -> list[Mark]:
    return [Mark(**row) for row in snapshot.read(MARKS).to_pylist()] if snapshot else []


def current_marks(
    settings: Settings, snapshot: Snapshot | None, warn: Callable[[str], None] = lambda _text: None
) -> list[Mark]:
    """Return the marks in the tables and the source, oldest first. Raise StorageError if the source is unreadable."""
    marks = published_marks(snapshot)
    if settings.source:
        source = open_store(settings.source)

        def read(entry: Entry) -> Mark | None:
            try:
                with source.local_copy(entry.key) as file:
                    return read_mark(Content.of(file))
            except InputError as error:
                warn(f"{source.uri_of(entry.key)} is left out. {error}")
                return None

        entries = [entry for entry in source.entries(FOLDER) if entry.size and not entry.key.endswith(UNFINISHED)]
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            marks += filter(None, pool.map(read, entries))
    renamed = (mark.renamed(settings.aliases) for mark in marks)
    return sorted(dict.fromkeys(renamed), key=lambda mark: mark.marked_at)
