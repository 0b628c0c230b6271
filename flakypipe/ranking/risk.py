"""Estimate how likely each test is to break at its next run. docs/selection.md gives the rule and how it scores."""

from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Flags, Floats, Ints
from flakypipe.ranking.commit_log import ChangeTraits, CommitLog
from flakypipe.ranking.memory import Memory
from flakypipe.ranking.places import Places

_HALF_LIFE_RUNS = 200
# A failure that repeated counts as one break. On that scale, these are the weights of a test's first lone failure,
# its case's mean and its place's mean, and the risk that every test starts with.
_LONE_FAILURE, _OF_CASE, _OF_PLACE, _PRIOR = 0.2, 0.5, 0.3, 0.02
# Lone failures beyond this number add less and less, or flaky tests would take the whole budget.
_FEW = 3
# A past failure counts this many times more if the same rare file changed before it.
_SAME_FILE = 4
# If 1 place in n is named like the change, the risk of such a place is multiplied by n to this power.
_POWER_OF_NEARNESS = 0.8
# Whatever their past, the places named like the change divide this share of the history's breaks among them.
_SHARE_OF_NEAR = 0.5
# A failure is expected to go on for this many times as long as it has already lasted.
_LASTS_AGAIN = 2
_PRIOR_RUNS = 10


@dataclass(frozen=True)
class Knowledge:
    places: Places
    log: CommitLog
    memory: Memory


@dataclass(frozen=True)
class Risk:
    """A risk holds the parts of the estimate. Each array has one value for each of the tests asked about."""

    # The next three are measured in breaks, and add up to the test's risk before nearness.
    own: Floats
    after_same_files: Floats
    of_relatives: Floats
    # `nearness` is a factor on the risk. `nearest_path` is the index of the changed path that gives the factor.
    nearness: Floats
    nearest_path: Ints
    # `of_change` is the risk that being near the change adds, in breaks.
    of_change: Floats
    is_failing: Flags
    # `p_passing` is the chance of a pass if nothing new breaks. It is below 1 only if the test failed its last run.
    p_passing: Floats
    runs: float

    @property
    def breaks_per_run(self) -> Floats:
        past = self.own + self.after_same_files + self.of_relatives + _PRIOR
        return (past * self.nearness + self.of_change) / self.runs


def risk_of(knowledge: Knowledge, change: ChangeTraits, tests: Ints) -> Risk:
    places, log, memory = knowledge.places, knowledge.log, knowledge.memory
    failures, is_known = memory.failures, memory.last_commit >= 0
    faded = 0.5 ** (log.runs_ago(failures.commit, change) / _HALF_LIFE_RUNS) if len(failures.test) else np.empty(0)

    def in_breaks(weights: Floats) -> Floats:
        breaks, lone = (
            np.bincount(failures.test, weights * is_kind, len(is_known))
            for is_kind in (failures.length > 1, failures.length == 1)
        )
        return np.asarray(breaks + _LONE_FAILURE * _FEW * np.log1p(lone / _FEW))

    own = in_breaks(faded)

    def mean_of(group: Ints) -> Floats:
        return np.asarray((np.bincount(group, own) / np.bincount(group, is_known).clip(1))[group[tests]])

    alike = log.likeness(change, failures.since, failures.commit)
    is_place_known = np.bincount(places.of_test, is_known) > 0
    nearness, nearest = places.nearness(change.paths, is_place_known)
    closeness = (nearness - 1) / max(is_place_known.sum() - 1, (nearness - 1) @ is_place_known, 1)
    breaks = faded[failures.length > 1][np.unique(failures.commit[failures.length > 1], return_index=True)[1]].sum()
    lift = nearness[places.of_test[tests]] ** _POWER_OF_NEARNESS

    is_failing, p_passing = memory.open_failure[tests] >= 0, np.ones(len(tests))
    if len(failing := tests[is_failing]):
        unseen_for = log.runs_ago(memory.last_commit[failing], change)
        lasted = log.runs_ago(failures.commit[memory.open_failure[failing]], change) - unseen_for + 0.5
        p_passing[is_failing] = unseen_for / (unseen_for + _LASTS_AGAIN * lasted)

    runs = log.runs[change.known_commits - 1] if change.known_commits else 0
    return Risk(
        own=own[tests],
        after_same_files=_SAME_FILE * in_breaks(faded * alike)[tests],
        of_relatives=_OF_CASE * mean_of(places.case_of_test) + _OF_PLACE * mean_of(places.of_test),
        nearness=lift,
        of_change=_SHARE_OF_NEAR * breaks * closeness[places.of_test[tests]],
        nearest_path=nearest[places.of_test[tests]],
        is_failing=is_failing,
        p_passing=p_passing,
        runs=(1 + _OF_CASE + _OF_PLACE) * ((0.5 ** (np.arange(runs) / _HALF_LIFE_RUNS)).sum() + _PRIOR_RUNS),
    )
