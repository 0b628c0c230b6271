"""Each test's verdicts over commits. Only this package knows how they are packed."""

from flakypipe.history.packing import HISTORY_TABLES, summary_bytes

__all__ = ["HISTORY_TABLES", "summary_bytes"]
