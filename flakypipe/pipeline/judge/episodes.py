"""The things to explain: every failure, and every FLAKY verdict as a flake that was seen for certain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.history.arrays import Array, look_up, pair, sum_by
from flakypipe.pipeline.judge.history import History


@dataclass(frozen=True)
class Episodes:
    """One entry per episode, by test and then by position."""

    test: Array
    passed: Array
    first: Array
    last: Array
    fixed: Array
    length: Array
    steps_before: Array
    # Failed attempts beyond the first on each commit.
    repeats: Array
    # The row in `History.failures`, or -1 for a FLAKY verdict.
    failure: Array
    # It began on a commit that had already passed.
    is_from_outside: Array

    def __len__(self) -> int:
        return len(self.test)

    @property
    def is_flaky(self) -> Array:
        return np.asarray(self.failure < 0)


def find_episodes(history: History) -> tuple[Episodes, pd.DataFrame]:
    """The episodes, and apart from them the FLAKY verdicts that look like a break from outside.

    Those have `test`, `position`, `failed_later_runs` and `is_open`, and are no evidence of flakiness.
    """
    failures = history.failures.assign(failure=np.arange(len(history.failures))).sort_values(["test", "first"])
    tests, firsts = failures["test"].to_numpy(), failures["first"].to_numpy()
    failures["steps_before"] = history.steps_before(tests, firsts)

    failed = history.incidents[~history.incidents["is_flaky"]]
    within = np.searchsorted(
        pair(tests, firsts), pair(failed["test"].to_numpy(), failed["position"].to_numpy()), "right"
    )
    failures["repeats"] = sum_by(within, failed["failed_attempts"].to_numpy() - 1, len(failures) + 1)[1:]

    flaky = history.incidents[history.incidents["is_flaky"]]
    test, position, later = (flaky[name].to_numpy() for name in ("test", "position", "failed_later_runs"))
    step = history.steps_before(test, position)
    next_failure = look_up(
        pair(tests, failures["steps_before"].to_numpy()), np.arange(len(failures)), pair(test, step + 1), -1
    )
    is_open = step + 1 == history.tests["steps"].to_numpy()[test]
    # One late failure followed by a pass on the next commit is what any flake looks like.
    is_outside = (later >= 2) | ((later == 1) & (is_open | (next_failure >= 0)))
    goes_on = is_outside & (next_failure >= 0)
    carried_over = sum_by(next_failure[goes_on], later[goes_on], len(failures))
    failures["repeats"] += carried_over
    failures["is_from_outside"] = carried_over >= 2

    bounds = np.concatenate([[-1], history.tested, [len(history.commits)]])
    at = np.searchsorted(bounds, position)
    flakes = pd.DataFrame(
        {
            "test": test,
            "passed": bounds[at - 1],
            "first": position,
            "last": position,
            "fixed": bounds[at + 1],
            "length": 1,
            "steps_before": step,
            "repeats": np.maximum(flaky["failed_attempts"].to_numpy() - 1, 0),
            "failure": -1,
            "is_from_outside": False,
        }
    )[~is_outside]
    order = np.argsort(np.concatenate([pair(tests, firsts), pair(test, position)[~is_outside]]))
    episodes = Episodes(**{name: np.concatenate([failures[name], flakes[name]])[order] for name in flakes.columns})
    return episodes, flaky.assign(is_open=is_open)[is_outside]
