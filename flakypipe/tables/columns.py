"""Columns that mean the same in every table."""

from flakypipe.model.outcomes import Outcome
from flakypipe.tables.declaration import TEXT, Column

TEST_ID = Column("test_id", TEXT, "The test's name.")
VARIANT = Column("variant", TEXT, "The platform or configuration; empty by default.")
COMMIT = Column("commit", TEXT, "The commit's id.")
MONTH = Column("month", TEXT, "The calendar month in UTC, such as `2026-03`.")
OUTCOME = Column("outcome", TEXT, "What happened.", allowed=tuple(Outcome))

TEST = ("test_id", "variant")
