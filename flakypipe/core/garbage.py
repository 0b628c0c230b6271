"""Run Python's garbage collector less often, because it takes a fifth of the time of our imports."""

import atexit
import gc


def collect_less_often() -> None:
    """Call this in a process that is ours alone, before its imports."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
