"""Ctrl-C: one line, the shell's usual exit code, and no process left behind."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import current_thread, main_thread

INTERRUPTED, EXIT_CODE = "Interrupted.", 130


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """For commands that run a night. Its threads would carry on, and Spark turns KeyboardInterrupt into tracebacks.

    Nothing needs unwinding, because a run may be killed at any point.
    """
    import psutil

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        with suppress(OSError):
            os.write(terminal, f"{INTERRUPTED}\n".encode())
        children = psutil.Process().children(recursive=True)
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for child in children:
                with suppress(psutil.Error):
                    end(child)
            children = psutil.wait_procs(children, timeout=2)[1]
        os._exit(EXIT_CODE)

    if current_thread() is not main_thread():
        yield
        return
    terminal = os.dup(2)  # Standard error is redirected while the JVM starts.
    earlier = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
        os.close(terminal)
