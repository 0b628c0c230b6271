"""What CI knows of a run and a test report does not, and which times can be true."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

# An earlier time comes from a clock that was not set.
EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
# A local time that is taken for UTC can be up to 14 hours ahead.
MOST_AHEAD = timedelta(days=1)


@dataclass(frozen=True)
class RunMetadata:
    commit: str
    # When the report was uploaded or its object last modified, unless `is_time_given`.
    time: datetime
    branch: str = ""
    run_id: str = ""
    job: str = ""
    shard: str = ""
    attempt: int | None = None
    variant: str = ""
    base_commit: str = ""
    # The user or the object's key stated `time` as the time of the run, so it outranks the report's own times.
    is_time_given: bool = False
    # When the commit was made, if git said. No test can have run on it earlier.
    committed_at: datetime | None = None
