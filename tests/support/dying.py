"""`python -m tests.support.dying STAGE FUNCTION N ...` runs a stage's job and is killed at the Nth call of FUNCTION."""

import itertools
import os
import pkgutil
import signal
import sys

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage, function, fatal_call = sys.argv[1:4]
    del sys.argv[1:4]
    owner_name, _, name = function.rpartition(".")
    owner, calls = pkgutil.resolve_name(owner_name), itertools.count(1)
    original = getattr(owner, name)

    def die_or_call(*arguments, **options):
        if next(calls) == int(fatal_call):
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments, **options)

    setattr(owner, name, die_or_call)
    stage_job(stage)
