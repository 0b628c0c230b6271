"""Run tasks in a pool of processes on one machine. This engine needs no Java."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import loky
import psutil

from flakypipe.core.garbage import collect_less_often
from flakypipe.errors import EngineError
from flakypipe.pipeline.engines import R, T, run_task

# Less data than this is processed in less time than a worker takes to start.
SMALL_BYTES = 2 * 2**20
# Tasks are cut so that each fits in this much memory. This process gets as much again.
_BYTES_PER_WORKER = 2 * 2**30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_IDLE_S = 120
# Each worker has one core, as under Spark.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Embedded:
    # With one core, tasks run in this process.
    cores: int = 1
    is_cluster = False

    @staticmethod
    def sized_for(data_bytes: int) -> "Embedded":
        workers = min(loky.cpu_count(), _memory() // _BYTES_PER_WORKER - 1)
        return Embedded(max(workers, 1) if data_bytes >= SMALL_BYTES else 1)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if self.cores == 1:
            return list(map(function, items))
        try:
            return list(_pool(self.cores).map(partial(run_task, function), items))
        except BrokenProcessPool as error:
            _pool.cache_clear()
            raise EngineError(
                "A worker process died, most likely for lack of memory. Free some, or lower tests_per_task."
            ) from error


@lru_cache(1)
def _pool(cores: int) -> Executor:
    """Return the pool that parallel stages share. loky's own reusable pool would be one for each thread."""
    pool: Executor = loky.ProcessPoolExecutor(
        cores, timeout=_IDLE_S, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    return pool


def _memory() -> int:
    """Return the machine's memory in bytes, or its container's limit if that is less."""
    limits = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def _start_worker(parent: int) -> None:
    """Make the worker exit with its parent, because a run may be killed at any point."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    collect_less_often()
    threading.Thread(target=watch, daemon=True).start()
