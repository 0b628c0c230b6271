"""Run tasks on a Spark cluster. Tasks read and write the warehouse themselves, so Spark needs no S3 connector."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from flakypipe.errors import EngineError, StorageError
from flakypipe.pipeline.engines import R, T, run_task
from flakypipe.pipeline.engines.spark_session import running_spark

log = logging.getLogger("flakypipe")


@dataclass(frozen=True)
class Spark:
    context: SparkContext

    @property
    def cores(self) -> int:
        return self.context.defaultParallelism

    @property
    def is_cluster(self) -> bool:
        return not re.fullmatch(r"local(\[.*\])?", self.context.master or "")

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        with _explaining_errors():
            return self.context.parallelize(items, len(items)).map(partial(run_task, function)).collect()


def progress() -> str:
    if not (context := running_spark()):
        return ""
    tracker = context.statusTracker()
    steps = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
    done, total = sum(step.numCompletedTasks for step in steps), sum(step.numTasks for step in steps)
    return f", {done} of {total} tasks of this step done" if total else ""


@contextmanager
def _explaining_errors() -> Iterator[None]:
    """Raise an executor's error in a readable form. It reaches the driver as text, deep inside a stack trace."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        log.debug("A Spark job failed.", exc_info=True)
        trace = str(error)
        if ours := re.search(r"flakypipe\.errors\.(?:StorageError|UnreadableObject): (.*)", trace):
            raise StorageError(ours[1]) from error
        causes = re.findall(r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception): .*)", trace, re.MULTILINE)
        cause = causes[-1] if causes else trace.strip().partition("\n")[0]
        raise EngineError(f"A Spark job failed: {cause[:400]}\nRun with --verbose for Spark's log.") from error
