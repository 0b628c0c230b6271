"""Store and read each test's verdicts over commits. Only this package knows how they are packed."""

from flakypipe.history.packing import CLOSED_TABLES, HISTORY_TABLES, MONTH_BITS

__all__ = ["CLOSED_TABLES", "HISTORY_TABLES", "MONTH_BITS"]
