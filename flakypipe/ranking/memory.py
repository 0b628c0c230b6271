"""Track what is known of each test from the runs seen so far."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from flakypipe.core.arrow import Floats, Ints

if TYPE_CHECKING:  # `select` reads no runs, and starts sooner without their reader.
    from flakypipe.ranking.runs import Run

_NONE = np.empty(0, np.int64)


@dataclass
class Failures:
    """Each entry is a failure. A FLAKY verdict is one of length 1. A test that did not build or finish also fails."""

    test: Ints
    # `since` is the commit of the test's previous verdict. It is -1 for a pull request, which is its own only suspect.
    since: Ints
    commit: Ints
    length: Ints

    def add(self, tests: Ints, since: Ints, commit: int) -> Ints:
        """Add a failure for each test, and return the indexes of the new entries."""
        start = len(self.test)
        if len(tests):
            added = (tests, since, np.full(len(tests), commit), np.ones(len(tests), np.int64))
            for field, values in zip(fields(self), added, strict=True):
                setattr(self, field.name, np.concatenate([getattr(self, field.name), values]))
        return np.arange(start, len(self.test))


@dataclass
class Memory:
    """The memory holds the latest state of the tests. Each array has one value for each test."""

    # `last_commit` is -1 until the test's first verdict on the main line.
    last_commit: Ints
    # These index `failures`, or are -1: the test's current failure, and its latest failure on the main line.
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
