"""Start servers on loopback, and stop them with all their children."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

HOST = "127.0.0.1"
_SECONDS_TO_START, _SECONDS_TO_STOP = 300, 20


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_for_port(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.1)
    raise RuntimeError(f"{server.args!r} did not open port {port}.")


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, variables: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, so that Ctrl-C reaches only us and the servers stop in order."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            _stop(psutil.Process(process.pid))
        process.wait()


def _stop(parent: psutil.Process) -> None:
    """Airflow leaves children behind when only it is told to stop."""
    family = [parent, *parent.children(recursive=True)]
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                signal(process)
        _, family = psutil.wait_procs(family, timeout=_SECONDS_TO_STOP)
