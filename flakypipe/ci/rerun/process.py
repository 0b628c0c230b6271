"""Start a runner with no shell, let its output through, and pass signals on to all that it started."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Thread, current_thread, main_thread
from typing import IO

from flakypipe.errors import InputError

_PASSED_ON = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
# Between asking a runner to stop and killing it.
_GRACE_S = 20
_POLL_S = 0.2
_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2


@dataclass(frozen=True)
class Invocation:
    words: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    # For a runner whose report is its standard output: takes the lines, and yields what to show of them.
    transcribe: Callable[[IO[bytes]], Iterator[bytes]] | None = None


class Launcher:
    def __init__(self, *, keeps_stdout_clear: bool = False) -> None:
        self._output = _STANDARD_ERROR if keeps_stdout_clear else _STANDARD_OUTPUT
        self._process: subprocess.Popen[bytes] | None = None
        self._kill_at = float("inf")
        self.signal: int | None = None

    @contextmanager
    def passing_signals_on(self) -> Iterator[None]:
        numbers = _PASSED_ON if current_thread() is main_thread() else []
        # One that is ignored, as under nohup, stays so.
        heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
        earlier = {number: signal.signal(number, self._pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def run(self, invocation: Invocation, deadline: float = float("inf")) -> int | None:
        """The exit code as a shell gives it, or None if it was stopped at the deadline."""
        program, *arguments = invocation.words
        self._kill_at, is_late = float("inf"), False
        try:
            process = self._process = subprocess.Popen(
                [shutil.which(program) or program, *arguments],
                env={**os.environ, **invocation.variables},
                stdout=subprocess.PIPE if invocation.transcribe else self._output,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"Cannot run {program}: {error.strerror}.") from None
        if self.signal:
            self._stop(self.signal)
        copier = Thread(target=self._show, args=(invocation, process.stdout), daemon=True)
        copier.start()
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
            if process.returncode is None and not is_late and time.monotonic() > deadline:
                is_late = True
                self._stop(signal.SIGTERM)
            if time.monotonic() > self._kill_at:
                break
        if is_late or self.signal:
            self._send(getattr(signal, "SIGKILL", signal.SIGTERM))
        code, self._process = process.wait(), None
        copier.join(_GRACE_S)
        return None if is_late else 128 - code if code < 0 else code

    def _show(self, invocation: Invocation, output: IO[bytes] | None) -> None:
        if invocation.transcribe and output:
            with output:
                for text in invocation.transcribe(output):
                    with suppress(OSError):  # The report must be whole even if nobody reads along.
                        os.write(self._output, text)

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
