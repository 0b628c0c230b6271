"""Python's garbage collector takes a fifth of the time of our imports, in walking through their objects."""

import atexit
import gc


def collect_less_often() -> None:
    """Call this in a process that is ours alone, before its imports."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
