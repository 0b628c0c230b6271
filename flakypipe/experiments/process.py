"""Start a runner with no shell, let its output through, and pass signals on to all that it started."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread, current_thread, main_thread
from typing import IO

from flakypipe.errors import InputError
from flakypipe.runners.runner import Invocation

_PASSED_ON = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
# A runner that is asked to stop is killed after this many seconds.
_GRACE_S = 20
_POLL_S = 0.2
BUSY_PER_CORE = 4
_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2
# Windows allows a command line of 32,767 characters.
_MOST_CHARACTERS = 30_000


class Launcher:
    def __init__(self, *, keeps_stdout_clear: bool = False) -> None:
        self._output = _STANDARD_ERROR if keeps_stdout_clear else _STANDARD_OUTPUT
        self._process: subprocess.Popen[bytes] | None = None
        self._kill_at = float("inf")
        self.signal: int | None = None
        # This callback gets the id of each process when it starts, and 0 when it has ended.
        self.on_process: Callable[[int], None] = lambda _id: None

    @contextmanager
    def passing_signals_on(self) -> Iterator[None]:
        numbers = _PASSED_ON if current_thread() is main_thread() else []
        # A signal that is ignored, as under nohup, stays ignored.
        heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
        earlier = {number: signal.signal(number, self._pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def run(self, invocation: Invocation, seconds: float = float("inf"), log: IO[bytes] | None = None) -> int | None:
        """Run a command, and return its exit code as a shell gives it, or None on timeout. `log` takes all output."""
        program, *arguments = invocation.words
        environment, output = {**os.environ, **invocation.variables}, log.fileno() if log else self._output
        # A relative path to the program starts from the invocation's folder.
        found = shutil.which(invocation.folder.absolute() / program if Path(program).name != program else program)
        self._kill_at, is_late, deadline = float("inf"), False, time.monotonic() + seconds
        try:
            process = self._process = subprocess.Popen(
                [found or program, *arguments],
                cwd=invocation.folder,
                env=environment,
                stdin=subprocess.DEVNULL if log else None,
                stdout=subprocess.PIPE if invocation.report else output,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"Cannot run {program}: {error.strerror}.") from None
        self.on_process(process.pid)
        if self.signal:
            self._stop(self.signal)
        copier = Thread(target=_save_report, args=(invocation, process.stdout, output), daemon=True)
        copier.start()
        # `Popen.wait` with a timeout polls, and would notice each exit up to 50 ms late.
        waiter = Thread(target=process.wait, daemon=True)
        waiter.start()
        while process.returncode is None:
            waiter.join(_POLL_S)
            if process.returncode is None and not is_late and time.monotonic() > deadline:
                is_late = True
                self._stop(signal.SIGTERM)
            if time.monotonic() > self._kill_at:
                break
        if is_late or self.signal:
            self._send(getattr(signal, "SIGKILL", signal.SIGTERM))
        code, self._process = process.wait(), None
        self.on_process(0)
        copier.join(_GRACE_S)
        return None if is_late else 128 - code if code < 0 else code

    def _pass_on(self, number: int, _frame: object) -> None:
        self.signal = number
        self._stop(number)

    def _stop(self, number: int) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + _GRACE_S)
        self._send(number)

    def _send(self, number: int) -> None:
        if self._process:
            with suppress(OSError):
                if hasattr(os, "killpg"):
                    os.killpg(self._process.pid, number)
                else:
                    self._process.terminate()


@contextmanager
def busy_processors() -> Iterator[None]:
    """Keep every core busy. Each busy process ends when its input closes, so that none outlives flakypipe."""
    program = (
        "import os, threading\nthreading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()\nwhile True: pass"
    )
    with ExitStack() as running:
        for _ in range(BUSY_PER_CORE * (os.cpu_count() or 1)):
            running.enter_context(subprocess.Popen([sys.executable, "-I", "-S", "-c", program], stdin=subprocess.PIPE))
        yield


def can_take(invocation: Invocation) -> bool:
    """Say whether the command is short enough and safe for test names. Windows runs a batch file through a shell."""
    is_batch = (shutil.which(invocation.words[0]) or "").lower().endswith((".bat", ".cmd"))
    return not is_batch and sum(map(len, invocation.words)) <= _MOST_CHARACTERS


def _save_report(invocation: Invocation, lines: IO[bytes] | None, output: int) -> None:
    if invocation.report and lines:
        invocation.report.parent.mkdir(parents=True, exist_ok=True)
        with lines, invocation.report.open("wb") as report:
            for line in lines:
                report.write(line)
                with suppress(OSError):  # The report must be complete even if nothing reads the output.
                    os.write(output, invocation.show(line))
