"""What is known of each test from the runs seen so far.

Flakes are taken out as the results arrive, with no hindsight: a failure becomes a break once it has repeated more
often than the test's own flakiness explains, and a flake if the test passes before that.
"""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from flakypipe.core.arrow import Floats, Ints
from flakypipe.ranking.places import Nearness, Places

if TYPE_CHECKING:  # `select` reads no runs, and starts sooner without their reader.
    from flakypipe.ranking.runs import Run

_RECENT_HALF_LIFE_RUNS = 15
_LONG_HALF_LIFE_RUNS = 300
# A streak is a break when flakes alone would make it less often than tests usually break.
_CHANCE = 0.001
_IMAGINED_PASSES = 10
# What a failure that has not repeated says about its suspects, against 1 for a break.
_LONE_FAILURE_WEIGHT = 0.1
_NEARNESS_THAT_CONVICTS = 1.5
_NONE = np.empty(0, np.int64)


class Cause(IntEnum):
    UNDECIDED = 0
    FLAKE = 1
    BREAK = 2


@dataclass
class Failures:
    test: Ints
    # -1 for a pull request, which is its own only suspect.
    since: Ints
    commit: Ints
    cause: Ints
    weight: Floats

    def extend(self, added: "Failures") -> Ints:
        start = len(self.test)
        if len(added.test):
            for field in fields(self):
                setattr(self, field.name, np.concatenate([getattr(self, field.name), getattr(added, field.name)]))
        return np.arange(start, len(self.test))


@dataclass
class Memory:
    """One value for each test, unless said otherwise."""

    runs: Ints
    # -1 before its first verdict on the main line.
    last_commit: Ints
    # The time of the first run that went without it since then; infinite if none has.
    skipped_since: Floats
    # Failing verdicts since its last pass, and their entry in `failures`.
    streak: Ints
    open_failure: Ints
    # The last commit at which it did not build or finish.
    unfinished_commit: Ints
    flakes: Floats
    breaks: Floats
    recent_failures: Floats
    duration_s: Floats
    # For each place: how many of its tests have run, and how often the code near it changed.
    tests_in_place: Ints
    nearby_changes: Floats
    failures: Failures

    @staticmethod
    def blank(places: Places) -> "Memory":
        size = len(places.of_test)
        return Memory(
            runs=np.zeros(size, np.int64),
            last_commit=np.full(size, -1),
            skipped_since=np.full(size, np.inf),
            streak=np.zeros(size, np.int64),
            open_failure=np.full(size, -1),
            unfinished_commit=np.full(size, -1),
            flakes=np.zeros(size),
            breaks=np.zeros(size),
            recent_failures=np.zeros(size),
            duration_s=np.full(size, np.nan),
            tests_in_place=np.zeros(places.count, np.int64),
            nearby_changes=np.zeros(places.count),
            failures=Failures(_NONE, _NONE, _NONE, _NONE, np.empty(0)),
        )

    def observe(self, run: "Run", skipped: Ints | slice, places: Places, near: Nearness) -> Ints:
        """Take in a run. Returns, for each test that failed in it, its entry in `failures`; -1 for none."""
        failed = run.tests[run.failed]
        first_new = len(self.failures.test)
        entries = self._observe_main_line(run, failed, skipped) if run.is_history else self._observe_other(run, failed)
        self.flakes[run.tests[run.flaky]] += 1
        runs = self.runs[run.tests]
        np.add.at(self.tests_in_place, places.of_test[run.tests[runs == 0]], 1)
        self.runs[run.tests] = runs + 1
        if run.is_history:
            self._narrow_suspects(first_new, run, places, near)
            self.nearby_changes *= 0.5 ** (1 / _LONG_HALF_LIFE_RUNS)
            self.nearby_changes += near.either
        timed, durations = run.new_durations()
        has_run = self.runs[timed] > 0
        earlier, newest = self.duration_s[timed[has_run]], durations[has_run]
        self.duration_s[timed[has_run]] = np.where(np.isnan(earlier), newest, (earlier + newest) / 2)
        return entries

    def flake_rate(self, tests: Ints) -> Floats:
        rate: Floats = self.flakes[tests] / (np.minimum(self.runs[tests], _LONG_HALF_LIFE_RUNS) + _IMAGINED_PASSES)
        return rate

    def _observe_main_line(self, run: "Run", failed: Ints, skipped: Ints | slice) -> Ints:
        self.recent_failures *= 0.5 ** (1 / _RECENT_HALF_LIFE_RUNS)
        self.flakes *= 0.5 ** (1 / _LONG_HALF_LIFE_RUNS)
        self.breaks *= 0.5 ** (1 / _LONG_HALF_LIFE_RUNS)
        self._end_streaks(run.tests[run.passing & (self.streak > 0)[run.tests]])
        self._extend_streaks(failed, run.commit)
        self.unfinished_commit[run.tests[~(run.passing | run.failed)]] = run.commit
        self.last_commit[run.tests] = run.commit
        self.skipped_since[skipped] = np.minimum(self.skipped_since[skipped], run.change.time)
        self.skipped_since[run.tests] = np.inf
        return self.open_failure[failed]

    def _narrow_suspects(self, first_new: int, run: "Run", places: Places, near: Nearness) -> None:
        """When several tests begin to fail beside one commit's files, those that fail far away blame it too."""
        failures = self.failures
        entries = first_new + np.flatnonzero(failures.since[first_new:] >= 0)
        if not len(entries) or not len(run.commit_of_path):
            return
        place = places.of_test[failures.test[entries]]
        votes = np.bincount(run.commit_of_path[near.nearest[place]], near.either[place])
        if votes.max() >= _NEARNESS_THAT_CONVICTS:
            failures.since[entries], failures.commit[entries] = votes.argmax() - 1, votes.argmax()

    def _end_streaks(self, tests: Ints) -> None:
        flaked = tests[self.failures.cause[self.open_failure[tests]] == Cause.UNDECIDED]
        self.failures.cause[self.open_failure[flaked]] = Cause.FLAKE
        self.flakes[flaked] += self.streak[flaked]
        self.streak[tests] = 0

    def _extend_streaks(self, failed: Ints, commit: int) -> None:
        fresh = failed[self.streak[failed] == 0]
        last = self.last_commit[fresh]
        # With no earlier pass there are no suspects.
        weight = np.where(last < 0, 0, _LONE_FAILURE_WEIGHT / (1 + self.flakes[fresh]))
        self.open_failure[fresh] = self.failures.extend(
            Failures(fresh, last, np.full(len(fresh), commit), np.full(len(fresh), Cause.UNDECIDED), weight)
        )
        self.recent_failures[fresh] += 1
        self.streak[failed] += 1
        streak = self.streak[failed]
        is_beyond_chance = (streak > 1) & (self.flake_rate(failed) ** streak < _CHANCE)
        broken = failed[is_beyond_chance & (self.failures.cause[self.open_failure[failed]] == Cause.UNDECIDED)]
        entries = self.open_failure[broken]
        self.failures.cause[entries] = Cause.BREAK
        self.failures.weight[entries] = self.failures.since[entries] >= 0
        self.breaks[broken] += 1

    def _observe_other(self, run: "Run", failed: Ints) -> Ints:
        """A pull request gives no second run, so its failure is a break if the test is steady on the main line."""
        is_news = self.streak[failed] == 0
        tests = failed[is_news]
        is_break = self.flakes[tests] < 0.5
        self.breaks[tests[is_break]] += 1
        entries = np.full(len(failed), -1)
        entries[is_news] = self.failures.extend(
            Failures(
                tests,
                np.full(len(tests), -1),
                np.full(len(tests), run.commit),
                np.where(is_break, Cause.BREAK, Cause.UNDECIDED),
                np.where(is_break, 1, _LONE_FAILURE_WEIGHT / (1 + self.flakes[tests])),
            )
        )
        return entries
