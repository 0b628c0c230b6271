"""Define the engine, which runs the stages' tasks in parallel. There are two engines: embedded and Spark."""

import os
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from flakypipe.config import Settings

T = TypeVar("T")
R = TypeVar("R")


class Engine(Protocol):
    @property
    def cores(self) -> int:
        """Return how many tasks run at once."""

    @property
    def is_cluster(self) -> bool:
        """Say whether tasks run on other machines."""

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Run one task for each item, and return their results in order."""


def is_submitted() -> bool:
    """Say whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def uses_spark(settings: Settings) -> bool:
    has_master = "spark.master" in settings.spark_conf or is_submitted()
    return settings.engine == "spark" or (settings.engine == "auto" and has_master)


def run_task(function: Callable[[T], R], item: T) -> R:
    """Run a task, then release Arrow's unused memory, which pandas may need in the worker's next task."""
    try:
        return function(item)
    finally:
        pa.default_memory_pool().release_unused()
