"""Find out in a few requests whether a night has nothing new, and so would publish the same tables again."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.run import MOST_AHEAD
from flakypipe.errors import FlakypipeError
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.listing import known_unreadable, wanted_objects
from flakypipe.pipeline.intake.task import digest, key_id, reading_digest
from flakypipe.readers.codeowners import CodeOwnersFile
from flakypipe.storage import open_store
from flakypipe.tables.store import BATCHES, LEDGER, READ_COMMITS, UNREAD_OBJECTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.counted import newest_day

# The layers in pyproject.toml keep the night from importing any other package.
_NIGHT = (
    "pipeline",
    "judge",
    "ranking",
    "history",
    "warehouse",
    "readers",
    "storage",
    "tables",
    "config",
    "core",
)


def cache_key_of(settings: Settings) -> str:
    """Return a hash of the code, settings, key and owners that turn the input into the tables."""
    owners = None
    with suppress(FlakypipeError):  # Recording the events reports what is wrong with the file.
        owners = settings.codeowners and CodeOwnersFile(settings.codeowners).lines
    inputs = _code_digest(), settings.of_tables().model_dump_json(), key_id(settings), owners
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


@cache
def _code_digest() -> str:
    """Return a hash of the night's code. Unlike a version number, a hash cannot be forgotten when a rule changes."""
    packages = (files("flakypipe") / name for name in _NIGHT)
    return hashlib.sha256(b"".join(source for package in packages for source in _sources(package))).hexdigest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name.endswith((".py", ".sql")):
            yield each.read_bytes()
        elif each.is_dir():
            yield from _sources(each)


def has_nothing_new(context: Context, current: Snapshot, as_of: date | None) -> bool:
    """Say whether the input, the cache key and the day are unchanged. The day matters because the window moves."""
    release, settings = current.release, context.settings
    if context.rebuild or not release.is_audited or release.cache_key != context.draft.release.cache_key:
        return False
    if release.source_digest != digest(open_store(context.source).uri) or as_of not in (None, release.as_of):
        return False
    listed = {digest(entry.key): entry for entry in context.entries}
    tried = known_unreadable(current, listed, reading_digest(settings))
    return (
        bool(listed)
        and len(tried) == current.count(UNREAD_OBJECTS)
        and not wanted_objects(listed, current.read(LEDGER), settings, tried)
        and not _has_come_due(current)
        and (as_of or newest_day(current)) == release.as_of
        and _is_all_there(current)
    )


def _has_come_due(current: Snapshot) -> bool:
    """Say whether any row that was dated in the future at the last release counts by now."""
    for table, name in ((BATCHES, "first_at"), (READ_COMMITS, "timestamp")):
        time = pc.field(name)
        is_due = (time > current.release.created_at) & (time <= datetime.now(UTC) + MOST_AHEAD)
        if len(current.read(table, [name]).filter(is_due)):
            return True
    return False


def _is_all_there(current: Snapshot) -> bool:
    """Say whether every file is there at its recorded size. A full night rewrites or reports a lost file."""
    sizes = {entry.key: entry.size for entry in current.store.entries()}
    return all(sizes.get(file.key) == file.size for files in current.release.tables.values() for file in files)
