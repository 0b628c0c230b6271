"""Read each new or changed object of the source once, and store its rows as they are."""

from flakypipe.stages.ingest.stage import ingest

__all__ = ["ingest"]
