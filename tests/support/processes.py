"""Look at processes that may end at any moment."""

from contextlib import suppress

import psutil


def descendants_running(parent, word):
    """The descendants of a process whose command has this word."""
    found = []
    for process in psutil.Process(parent.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if word in process.cmdline():
                found.append(process)
    return found


def still_alive(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive
