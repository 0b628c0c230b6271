"""Declare the judge's input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flakypipe.history.arrays import Array
from flakypipe.history.verdicts import Verdicts
from flakypipe.ranking.reach import Reach


@dataclass(frozen=True)
class Codebase:
    """A codebase holds what blame needs. A `test` is a row of `tests`, and a position is a row of `commits`."""

    # The tests are in order of name, with test_id, variant, file and known_as, which is the new id if the test moved.
    tests: pd.DataFrame
    # All commits are here in order, with commit, time, month, is_tested and title. Commits before the ones in view
    # count as untested.
    commits: pd.DataFrame
    # Each change has a position and a path.
    changes: pd.DataFrame
    # `reach` links changes to `tests`. It is None unless dependencies have been uploaded.
    reach: Reach | None

    @cached_property
    def tested(self) -> Array:
        return np.flatnonzero(self.commits["is_tested"].to_numpy())


@dataclass(frozen=True)
class History(Codebase):
    """A history is a codebase with its verdicts and failures. A step here is a passing or failing verdict.

    Its `tests` have four more columns. `steps` counts a test's steps, and `ever_failed` says that the test failed or
    flaked on some variant. `off_history_passes` counts its passing verdicts outside the history, such as on pull
    requests, and `off_history_flakes` counts the FLAKY verdicts among them.
    """

    # Only the tests with `ever_failed` have their verdicts here.
    verdicts: Verdicts
    # The failures are in order of test and position, with test, passed, first, last, fixed, length and marked_culprit.
    # A position is -1 for no earlier pass and for no mark, and `len(commits)` for no fix.
    failures: pd.DataFrame
    # The FAILED and FLAKY verdicts are in the same order, with test, position, is_flaky, failure, attempts, and the
    # columns from `read_attempts` and `read_messages`. `failure` is a row of `failures`, or -1.
    # `is_polluted` says that the gate saw the test pass alone and keep failing in its order.
    # `failed_later_runs` is above 0 only if the test passed at first, and then failed on every later run.
    non_passing: pd.DataFrame

    @cached_property
    def variant_of_test(self) -> Array:
        return pd.factorize(self.tests["variant"])[0]

    @cached_property
    def id_of_test(self) -> Array:
        return pd.factorize(self.tests["known_as"])[0]

    @cached_property
    def run_share(self) -> float:
        """Return the chance that a test which ran on one tested commit runs on the next. Selection makes it low."""
        return self.verdicts.steps.share_followed()

    def steps_before(self, test: Array, position: Array) -> Array:
        """Count the steps that each test had before a tested commit at which it ran."""
        return self.verdicts.steps.count_before(test, position)

    def passes(self, group_of_test: Array, group: Array, position: Array) -> tuple[Array, Array]:
        """Count each group's clean passes at a tested commit, and its clean passes before that commit.

        The counts are exact for tests with `ever_failed`. Others never failed, and count by how often they run.
        """
        run_share = np.where(self.tests["ever_failed"], 0, self.tests["steps"].to_numpy() / len(self.tested))
        of_others = np.bincount(group_of_test, run_share)[group]
        at, before = self.verdicts.clean_passes.count_in_groups(group_of_test, group, position)
        return of_others + at, of_others * np.searchsorted(self.tested, position) + before
