"""Time a command and weigh it, with the JVM and the workers that it starts."""

import subprocess
import time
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

    def __str__(self):
        return f"{self.wall_s:.1f} s, {self.cpu_s:.0f} s of CPU, {self.peak_gib:.2f} GiB"


def measure(*command, limit_s=None, check=True, **options):
    """Memory is the peak of the summed resident sizes, so pages that processes share count more than once."""
    started, cpu_s, peak = time.perf_counter(), {}, 0
    with subprocess.Popen([str(part) for part in command], **options) as process:
        root = psutil.Process(process.pid)
        while process.returncode is None:
            resident = 0
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    cpu_s[member.pid] = sum(member.cpu_times()[:2])
                    resident += member.memory_info().rss
            peak = max(peak, resident)
            if limit_s and time.perf_counter() - started > limit_s:
                process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    assert not check or process.returncode == 0, f"{command} exited with {process.returncode}"
    return Cost(time.perf_counter() - started, sum(cpu_s.values()), peak / GIB, process.returncode)
