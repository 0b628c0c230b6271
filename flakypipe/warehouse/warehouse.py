"""Load releases and drafts, and publish a release with one conditional write."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from flakypipe.errors import ConfigError, StorageError, WriteConflict
from flakypipe.storage import FolderStore, open_store
from flakypipe.tables.published import OUTCOMES
from flakypipe.warehouse.keys import CURRENT, RECORDS, draft_key, record_key, release_id_of, table_folder_of
from flakypipe.warehouse.release import DamagedRecord, Release
from flakypipe.warehouse.snapshot import Draft, Snapshot

_TIME_IN_ID = len("20260301T020512")
_RECOVER = "`flakypipe recover` restores the newest release."


class Warehouse:
    def __init__(self, uri: str | None) -> None:
        if not uri:
            raise ConfigError("Say where the tables are with --warehouse, FLAKYPIPE_WAREHOUSE or flakypipe.toml.")
        self.store = open_store(uri)

    def current(self) -> Snapshot | None:
        try:
            release = self.load(CURRENT)
        except DamagedRecord as error:
            raise StorageError(f"{error} {_RECOVER}") from None
        return Snapshot(self.store, release) if release else None

    def to_build_on(self) -> Snapshot | None:
        """Return the current release. A lost or outdated record is refused, since clean-up would delete history."""
        current = self.current()
        current_id = current.release.release_id if current else None
        if self.has_later_release(current_id):
            latest = self.current()  # Another run may have published meanwhile.
            if (latest and latest.release.release_id) != current_id:
                return latest
            state = "is older than the releases beside it" if current else "is missing, but tables were published here"
            raise StorageError(f"{self.store.uri_of(CURRENT)} {state}. Nothing was changed. {_RECOVER}")
        return current

    def published(self) -> Snapshot:
        if snapshot := self.current():
            return snapshot
        if self.record_ids():
            raise StorageError(f"{self.store.uri_of(CURRENT)} is missing. {_RECOVER}")
        raise StorageError(f"Nothing is published in {self.store.uri} yet. `flakypipe run` makes the tables.")

    def releases(self) -> Iterator[Release]:
        """Yield the current release, then the earlier releases that have not been cleaned up."""
        current = self.current()
        release = current.release if current else None
        while release:
            yield release
            release = self.load_if_whole(record_key(release.previous_id)) if release.previous_id else None

    def record_ids(self) -> list[str]:
        """List the ids of the records under releases/, oldest first. A run that lost a race or died may leave one."""
        return sorted(each for key in self._keys(RECORDS) if (each := release_id_of(key)) and key == record_key(each))

    def base_of(self, release: Release) -> Snapshot:
        """Return the release that the unpublished `release` builds on, or an empty snapshot if it is the first."""
        current = self.current()
        if (current and current.release.release_id) != release.previous_id:
            raise self._lost_race()
        return current or Snapshot(self.store, release).only(())

    def save_draft(self, run_id: str, draft: Draft) -> None:
        self.store.write(draft_key(run_id), draft.release.to_json())

    def load_draft(self, run_id: str) -> Draft:
        if release := self.load(draft_key(run_id)):
            return Draft(self.store, release)
        raise StorageError(f"Run {run_id} has no draft in {self.store.uri}. Start it again from the ingest stage.")

    def publish(self, release: Release) -> bool:
        """Make `release` current, if the release that it builds on still is. Return True if it already was."""
        data, token = self.store.read_versioned(CURRENT) or (None, None)
        current_id = Release.from_json(data, self.store.uri_of(CURRENT)).release_id if data else None
        if current_id == release.release_id:
            return True
        if current_id != release.previous_id:
            raise self._lost_race()
        release.published_at = datetime.now(UTC)
        self.store.write(record_key(release.release_id), release.to_json())
        try:
            self.store.swap(CURRENT, release.to_json(), token)
        except WriteConflict:
            raise self._lost_race() from None
        return False

    def load(self, key: str) -> Release | None:
        data = self.store.read(key)
        return None if data is None else Release.from_json(data, self.store.uri_of(key))

    def load_if_whole(self, key: str) -> Release | None:
        with suppress(DamagedRecord):
            return self.load(key)
        return None

    def has_later_release(self, current_id: str | None) -> bool:
        """Say whether a release later than `current_id` was ever published. With no id, any release counts."""
        if current_id is None:
            keys = self._keys(OUTCOMES.folder)
            was_mirrored = any(map(table_folder_of, keys)) and any("/_delta_log/" in key for key in keys)
            return was_mirrored or bool(self.record_ids())
        # A record that builds on a later release proves that the later release was published.
        later = (self.load_if_whole(record_key(each)) for each in self.record_ids() if each >= current_id[:_TIME_IN_ID])
        built_on = {release.previous_id for release in later if release and release.previous_id}
        built_on = {each for each in built_on if each != current_id and each[:_TIME_IN_ID] >= current_id[:_TIME_IN_ID]}
        return bool(built_on and built_on.difference(release.previous_id for release in self.releases()))

    def _keys(self, folder: str) -> list[str]:
        is_absent = isinstance(self.store, FolderStore) and not self.store.root.exists()
        return [] if is_absent else [entry.key for entry in self.store.entries(folder)]

    def _lost_race(self) -> WriteConflict:
        return WriteConflict(
            f"Another run published to {self.store.uri} first, so this one published nothing. "
            "Run again to build on its release."
        )
