"""Define the release record, the one small object that says which files make up the tables."""

import json
from datetime import UTC, date, datetime, time, timedelta

from pydantic import BaseModel, Field, ValidationError

from flakypipe.errors import StorageError
from flakypipe.warehouse.keys import new_release_id

FORMAT_VERSION = 1


class DamagedRecord(StorageError):
    """A release record cannot be parsed."""


class DataFile(BaseModel, frozen=True, populate_by_name=True):
    key: str
    rows: int
    size: int
    written_by: str
    # Partitions, such as blocks or months, let the file be kept or skipped unread. They are empty if unknown.
    partitions: tuple[str, ...] = Field((), alias="pieces")
    # A file written for a shard has that shard's first bucket, and the bucket after its last.
    buckets: tuple[int, int] | None = None


class Release(BaseModel):
    format_version: int = FORMAT_VERSION
    release_id: str
    previous_id: str | None
    created_at: datetime
    published_at: datetime | None = None
    as_of: date
    window_days: int
    tables: dict[str, list[DataFile]] = {}
    # Notices say what a person should know about this release, such as rejected inputs or unusual volume.
    notices: list[str] = []
    is_audited: bool = False
    # `masking` is the version of the rules that the stored text was masked with.
    masking: int = 0
    # The digest is a hash of the address of the source that was last read.
    source_digest: str = ""
    # The cache key hashes the code and the settings. If it is unchanged, a night with no new input has nothing to do.
    cache_key: str = ""
    # Checkpoints are the cache keys of the partitions that a later night may keep, by step and partition.
    checkpoints: dict[str, dict[str, str]] = {}

    @staticmethod
    def following(previous: "Release | None", as_of: date, window_days: int) -> "Release":
        now = datetime.now(UTC)
        return Release(
            release_id=new_release_id(now),
            previous_id=previous.release_id if previous else None,
            created_at=now,
            as_of=as_of,
            window_days=window_days,
            masking=previous.masking if previous else 0,
            source_digest=previous.source_digest if previous else "",
        )

    @property
    def window_start(self) -> date:
        return self.as_of - timedelta(days=self.window_days - 1)

    @property
    def window_starts_at(self) -> datetime:
        return datetime.combine(self.window_start, time(), UTC)

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1, by_alias=True).encode()

    @staticmethod
    def from_json(data: bytes, uri: str) -> "Release":
        try:
            fields = json.loads(data)
            if (version := fields["format_version"]) > FORMAT_VERSION and "release_id" in fields:
                raise StorageError(
                    f"{uri} has format version {version}, and this flakypipe reads up to {FORMAT_VERSION}. "
                    "Upgrade flakypipe."
                )
            return Release.model_validate_json(data)
        except (ValidationError, ValueError, KeyError, TypeError, RecursionError):
            raise DamagedRecord(f"{uri} is damaged, or is no flakypipe release record.") from None
