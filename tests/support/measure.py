"""Time a command and weigh it, with the JVM and the workers that it starts."""

import shutil
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psutil

GIB = 2**30


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_gib: float
    exit_code: int
    stopped_for: str | None
    # The peaks of the driver and of each executor, each with its Python.
    gib_by_role: dict[str, float]

    def __str__(self):
        figures = f"{self.wall_s:.1f} s, {self.cpu_s:.0f} s of CPU, {self.peak_gib:.2f} GiB"
        if len(self.gib_by_role) > 1:
            figures += "".join(f", {role} {gib:.2f}" for role, gib in self.gib_by_role.items())
        return f"{figures}, stopped for lack of {self.stopped_for}" if self.stopped_for else figures


def running_out_of(elapsed_s, limit_s):
    """A command is stopped before it takes the machine down with it."""
    if psutil.virtual_memory().available < 2 * GIB:
        return "memory"
    if shutil.disk_usage(tempfile.gettempdir()).free < 10 * GIB:
        return "disk"
    return "time" if elapsed_s > limit_s else None


def role_of(process):
    for each in (process, *process.parents()):
        if "--executor-id" in (words := each.cmdline()):
            return f"executor {words[words.index('--executor-id') + 1]}"
    return "driver"


def measure(*command, limit_s=None, check=True, **options):
    """Memory is the peak of the summed resident sizes, so pages that processes share count more than once."""
    started, cpu_s, peak, lacking = time.perf_counter(), {}, 0, None
    by_role = Counter()
    with subprocess.Popen([str(part) for part in command], **options) as process:
        root = psutil.Process(process.pid)
        while process.returncode is None:
            resident = Counter()
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    cpu_s[member.pid] = sum(member.cpu_times()[:2])
                    resident[role_of(member)] += member.memory_info().rss / GIB
            peak, by_role = max(peak, resident.total()), by_role | resident
            if limit_s and (lacking := lacking or running_out_of(time.perf_counter() - started, limit_s)):
                process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    assert not check or process.returncode == 0, f"{command} exited with {process.returncode}"
    return Cost(time.perf_counter() - started, sum(cpu_s.values()), peak, process.returncode, lacking, by_role)
