"""Where releases live, and the one conditional write that publishes one."""

import hashlib
import re
from collections.abc import Iterator

from flakypipe.errors import ConfigError, StorageError, WriteConflict
from flakypipe.storage import open_store
from flakypipe.warehouse.release import Release
from flakypipe.warehouse.snapshot import Draft, Snapshot

CURRENT = "release.json"


def record_key(release_id: str) -> str:
    return f"releases/{release_id}/release.json"


def validation_key(release_id: str) -> str:
    return f"releases/{release_id}/validation.json"


def draft_key(run_id: str) -> str:
    """Airflow's run ids hold colons and plus signs, which not every store takes."""
    return (
        f"drafts/{re.sub(r'[^A-Za-z0-9_-]', '-', run_id)[:80]}-{hashlib.sha256(run_id.encode()).hexdigest()[:8]}.json"
    )


class Warehouse:
    def __init__(self, uri: str | None) -> None:
        if not uri:
            raise ConfigError("Say where the tables are with --warehouse, FLAKYPIPE_WAREHOUSE or flakypipe.toml.")
        self.store = open_store(uri)

    def current(self) -> Snapshot | None:
        release = self.load(CURRENT)
        return Snapshot(self.store, release) if release else None

    def published(self) -> Snapshot:
        if snapshot := self.current():
            return snapshot
        raise StorageError(f"Nothing is published in {self.store.uri} yet. `flakypipe run` makes the tables.")

    def releases(self) -> Iterator[Release]:
        """The current release, then those before it that have not been cleaned up."""
        release = self.load(CURRENT)
        while release:
            yield release
            release = self.load(record_key(release.previous_id)) if release.previous_id else None

    def base_of(self, release: Release) -> Snapshot:
        """The release that an unpublished one builds on; an empty one for the first."""
        current = self.current()
        if (current and current.release.release_id) != release.previous_id:
            raise self._lost_race()
        return current or Snapshot(self.store, release.model_copy(update={"tables": {}}))

    def save_draft(self, run_id: str, draft: Draft) -> None:
        self.store.write(draft_key(run_id), draft.release.to_json())

    def load_draft(self, run_id: str) -> Draft:
        if release := self.load(draft_key(run_id)):
            return Draft(self.store, release)
        raise StorageError(f"Run {run_id} has no draft in {self.store.uri}. Start it again from the ingest stage.")

    def publish(self, release: Release) -> None:
        """Make `release` current, provided that the release it builds on still is. Safe to repeat."""
        data, token = self.store.read_versioned(CURRENT) or (None, None)
        current_id = Release.from_json(data, self.store.uri_of(CURRENT)).release_id if data else None
        if current_id == release.release_id:
            return
        if current_id != release.previous_id:
            raise self._lost_race()
        self.store.write(record_key(release.release_id), release.to_json())
        try:
            self.store.swap(CURRENT, release.to_json(), token)
        except WriteConflict:
            raise self._lost_race() from None

    def load(self, key: str) -> Release | None:
        data = self.store.read(key)
        return None if data is None else Release.from_json(data, self.store.uri_of(key))

    def _lost_race(self) -> WriteConflict:
        return WriteConflict(
            f"Another run published to {self.store.uri} first, so this one published nothing. "
            "Run again to build on its release."
        )
