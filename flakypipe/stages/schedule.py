"""Rank the tests for selection."""

from flakypipe.stages.context import Context


def schedule(context: Context) -> None:
    pass
