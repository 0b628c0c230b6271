"""Python's garbage collector takes a fifth of a short run, in walking through the objects of imported libraries."""

import atexit
import gc


def collect_less_often() -> None:
    """Call this in a process that is ours alone, before its imports."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
