"""What the model knows of a test and a change. Every feature is 0 when there is nothing to say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Floats, Ints
from flakypipe.ranking.commit_log import ChangeTraits, CommitLog, extension_key, file_key, folder_key
from flakypipe.ranking.memory import Cause, Memory
from flakypipe.ranking.places import Places

DAY_S = 86_400
Features = dict[str, Floats]

# The others need no changed paths.
CHANGE_FEATURES = (
    "broken_by_file",
    "broken_by_folder",
    "neighbours_broken_by_folder",
    "broken_by_extension",
    "name_nearness",
    "folder_nearness",
    "edited",
    "extension_risk",
    "file_churn",
    "file_authors",
)

_IMAGINED_COMMITS = 30


@dataclass(frozen=True)
class Knowledge:
    places: Places
    log: CommitLog
    memory: Memory


class Outlook:
    """A change, seen in the light of what is known."""

    def __init__(self, knowledge: Knowledge, change: ChangeTraits) -> None:
        self.change, self.log, self.memory = change, knowledge.log, knowledge.memory
        self.place_of = knowledge.places.of_test
        self.near = knowledge.places.nearness(change.paths, self.memory.tests_in_place > 0)

    def features(self, tests: Ints) -> Features:
        return self._of_past(tests) | self._of_past_changes(tests) | self._of_paths(tests)

    def _of_past(self, tests: Ints) -> Features:
        memory, log, change = self.memory, self.log, self.change
        last = memory.last_commit[tests]
        is_seen = (last >= 0).astype(np.float64)
        depth = log.depth[change.known_commits - 1] if change.known_commits else 0
        return {
            "new": 1 - is_seen,
            "streak": np.log1p(memory.streak[tests]),
            "breaks": _soft_log(memory.breaks[tests]),
            "flakes": _soft_log(memory.flakes[tests]),
            "recent_failures": _soft_log(memory.recent_failures[tests]),
            "neighbours_breaks": _soft_log(self._of_neighbours(memory.breaks, tests)),
            "neighbours_recent_failures": _soft_log(self._of_neighbours(memory.recent_failures, tests)),
            "nearby_churn": np.log1p(memory.nearby_changes[self.place_of[tests]]),
            "commits_since_run": is_seen * np.log1p(np.maximum(depth - log.depth[last], 0) / max(change.commits, 1)),
            "days_since_run": is_seen * np.log1p(np.maximum(change.time - log.time[last], 0) / DAY_S),
        }

    def _of_past_changes(self, tests: Ints) -> Features:
        by_file, by_folder, by_extension = map(self._failures_after_the_like, (file_key, folder_key, extension_key))
        # Past breaks are news only as far as names and paths do not already show the dependency.
        far = (1 - self.near.either[self.place_of[tests]]) ** 2
        return {
            "broken_by_file": far * _soft_log(by_file[tests]),
            "broken_by_folder": far * _soft_log(by_folder[tests]),
            "neighbours_broken_by_folder": far * _soft_log(10 * self._of_neighbours(by_folder, tests)),
            "broken_by_extension": _soft_log(by_extension[tests]),
        }

    def _of_paths(self, tests: Ints) -> Features:
        near, change, place = self.near, self.change, self.place_of[tests]
        features = {
            "name_nearness": near.by_name[place],
            "folder_nearness": near.by_folder[place],
            "edited": near.is_edited[place].astype(float),
        }
        # What is said of a file counts for a test as far as that file is near it.
        nearness = near.either[place]
        risks = self._extension_risks()
        for name, of_path in {
            "extension_risk": np.array([risks[extension_key(path)] for path in change.paths]),
            "file_churn": np.log1p([len(self.log.touching(file_key(path), change)) for path in change.paths]),
            "file_authors": np.log1p([self.log.authors(path, change) for path in change.paths]),
        }.items():
            features[name] = nearness * np.append(of_path, 0)[near.nearest[place]]
        return features

    def _of_neighbours(self, values: Floats, tests: Ints) -> Floats:
        """The mean over the other known tests of the same place, other variants among them."""
        having, place, sizes = np.flatnonzero(values > 0), self.place_of[tests], self.memory.tests_in_place
        sums = np.bincount(self.place_of[having], values[having], len(sizes))
        others = sizes[place] - (self.memory.runs[tests] > 0)
        mean: Floats = np.maximum(sums[place] - values[tests], 0) / np.maximum(others, 1)
        return mean

    def _failures_after_the_like(self, key_of: Callable[[str], str]) -> Floats:
        """For each test, the sum over its failures of how like this change their suspects were, on average."""
        failures, depth, change = self.memory.failures, self.log.depth, self.change
        alike = np.zeros(len(depth))
        alike[: change.known_commits] = self.log.likeness(change, key_of)
        if not alike.any():
            return np.zeros(len(self.place_of))
        so_far = np.cumsum(alike * np.diff(depth, prepend=0))
        since, commit = failures.since, failures.commit
        mean = (so_far[commit] - so_far[since]) / np.maximum(depth[commit] - depth[since], 1)
        weights = failures.weight * np.where(since < 0, alike[commit], mean)
        return np.bincount(failures.test, weights, len(self.place_of)).astype(float, copy=False)

    def _extension_risks(self) -> dict[str, float]:
        """The logarithm of how much more often than others, commits with an extension were a break's last suspect."""
        failures, change = self.memory.failures, self.change
        is_blamed = np.zeros(len(self.log.depth), bool)
        is_blamed[failures.commit[(failures.cause == Cause.BREAK) & (failures.weight > 0)]] = True
        usual = (np.count_nonzero(is_blamed) + 1) / (change.known_commits + 1)
        risks = {}
        for key in set(map(extension_key, change.paths)):
            commits = self.log.touching(key, change)
            blamed = np.count_nonzero(is_blamed[commits])
            risks[key] = float(np.log((blamed / usual + _IMAGINED_COMMITS) / (len(commits) + _IMAGINED_COMMITS)))
        return risks


def _soft_log(counts: Floats) -> Floats:
    """A first event, even a faded one, says much more than a tenth."""
    return np.log1p(10 * counts)
