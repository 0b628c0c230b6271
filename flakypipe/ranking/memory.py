"""What is known of each test from the runs seen so far."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from flakypipe.core.arrow import Floats, Ints

if TYPE_CHECKING:  # `select` reads no runs, and starts sooner without their reader.
    from flakypipe.ranking.runs import Run

_NONE = np.empty(0, np.int64)


@dataclass
class Failures:
    """A FLAKY verdict counts as a failure of length 1. So does a test that did not build or finish."""

    test: Ints
    # This is the test's last verdict before it. It is -1 for a pull request, which is its own only suspect.
    since: Ints
    commit: Ints
    length: Ints

    def add(self, tests: Ints, since: Ints, commit: int) -> Ints:
        """Return the entries that the tests got."""
        start = len(self.test)
        if len(tests):
            added = (tests, since, np.full(len(tests), commit), np.ones(len(tests), np.int64))
            for field, values in zip(fields(self), added, strict=True):
                setattr(self, field.name, np.concatenate([getattr(self, field.name), values]))
        return np.arange(start, len(self.test))


@dataclass
class Memory:
    """Each array has one value for each test."""

    # This is -1 before its first verdict on the main line.
    last_commit: Ints
    # These are entries of `failures`, or -1: the one that it is in now, and its latest on the main line.
    open_failure: Ints
    last_failure: Ints
    duration_s: Floats
    failures: Failures

    @staticmethod
    def blank(size: int) -> "Memory":
        never = np.full(size, -1)
        return Memory(never, never.copy(), never.copy(), np.full(size, np.nan), Failures(_NONE, _NONE, _NONE, _NONE))

    def observe(self, run: "Run") -> None:
        failed, flaky = run.tests[~run.passing], run.tests[run.flaky]
        fresh = failed[self.open_failure[failed] < 0]
        if run.is_history:
            self.failures.length[np.setdiff1d(self.open_failure[failed], -1)] += 1
            self.failures.add(flaky, self.last_commit[flaky], run.commit)
            self.open_failure[run.tests[run.passing & (self.open_failure >= 0)[run.tests]]] = -1
            entries = self.failures.add(fresh, self.last_commit[fresh], run.commit)
            self.open_failure[fresh] = self.last_failure[fresh] = entries
            self.last_commit[run.tests] = run.commit
        else:
            self.failures.add(fresh, np.full(len(fresh), -1), run.commit)
        timed, durations = run.new_durations()
        has_run = self.last_commit[timed] >= 0
        earlier, newest = self.duration_s[timed[has_run]], durations[has_run]
        self.duration_s[timed[has_run]] = np.where(np.isnan(earlier), newest, (earlier + newest) / 2)
