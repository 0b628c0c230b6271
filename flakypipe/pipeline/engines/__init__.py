"""What the stages ask of an engine: to run tasks side by side. There are two, embedded and Spark."""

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
        """How many tasks run at once."""

    @property
    def is_cluster(self) -> bool:
        """Tasks run on other machines."""

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Run one task for each item, and return their results in order."""


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def uses_spark(settings: Settings) -> bool:
    has_master = "spark.master" in settings.spark_conf or is_submitted()
    return settings.engine == "spark" or (settings.engine == "auto" and has_master)


def run_task(function: Callable[[T], R], item: T) -> R:
    """A worker lives on, and Arrow would keep for itself the memory that the next task's pandas needs."""
    try:
        return function(item)
    finally:
        pa.default_memory_pool().release_unused()
