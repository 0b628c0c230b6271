"""Which times can be true."""

from datetime import UTC, datetime, timedelta

# An earlier time comes from a clock that was not set.
EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
# A local time that is taken for UTC can be up to 14 hours ahead.
MOST_AHEAD = timedelta(days=1)
