"""Say which stage is running, how far it is, and why it failed."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from flakypipe.errors import FlakypipeError, SparkError, StorageError

log = logging.getLogger("flakypipe")

_HEARTBEAT_S = 15


@contextmanager
def reported(stage: str) -> Iterator[None]:
    started, has_ended = time.monotonic(), threading.Event()

    def beat() -> None:
        while not has_ended.wait(_HEARTBEAT_S):
            log.info("%-9s running for %.0f s%s", stage, time.monotonic() - started, _tasks())

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    except (Py4JError, PySparkException) as error:
        log.debug("The %s stage failed.", stage, exc_info=True)
        raise _explained(stage, str(error)) from error
    finally:
        has_ended.set()
    log.info("%-9s done in %.1f s", stage, time.monotonic() - started)


def _tasks() -> str:
    if SparkContext._active_spark_context is None:
        return ""
    tracker = SparkContext._active_spark_context.statusTracker()
    steps = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
    done, total = sum(step.numCompletedTasks for step in steps), sum(step.numTasks for step in steps)
    return f", {done} of {total} tasks of this step done" if total else ""


def _explained(stage: str, trace: str) -> FlakypipeError:
    """An executor's error reaches the driver as text, deep inside a stack trace."""
    if ours := re.search(r"flakypipe\.errors\.(?:StorageError|UnreadableObject): (.*)", trace):
        return StorageError(ours[1])
    causes = re.findall(r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception): .*)", trace, re.MULTILINE)
    cause = causes[-1] if causes else trace.strip().partition("\n")[0]
    return SparkError(f"The {stage} stage failed in Spark: {cause[:400]}\nRun with --verbose for Spark's log.")
