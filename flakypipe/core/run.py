"""Describe what CI knows about a run that a test report does not, and which times are plausible."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

# An earlier time comes from a clock that was not set.
EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
# A local time that is taken for UTC can be up to 14 hours ahead.
MOST_AHEAD = timedelta(days=1)


@dataclass(frozen=True)
class RunMetadata:
    commit: str
    # This is when the report was uploaded or its object last modified, unless `is_time_given`.
    time: datetime
    branch: str = ""
    run_id: str = ""
    job: str = ""
    shard: str = ""
    attempt: int | None = None
    variant: str = ""
    base_commit: str = ""
    # If true, the user or the object's key gave `time` as the run's time, so it outranks the report's own times.
    is_time_given: bool = False
    # This is when the commit was made, if git said so. No test can have run on the commit earlier.
    committed_at: datetime | None = None
