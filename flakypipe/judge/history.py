"""What the judge is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flakypipe.history.arrays import Array
from flakypipe.history.verdicts import Verdicts
from flakypipe.ranking.reach import Reach


@dataclass(frozen=True)
class Codebase:
    """What blame goes by. A `test` is a row of `tests`, and a position is a row of `commits`."""

    # test_id, variant, known_as, file: in order of name. `known_as` is its id, or the one that it was moved to.
    tests: pd.DataFrame
    # commit, time, month, is_tested, title: every commit, in order. Those before the ones in view count as untested.
    commits: pd.DataFrame
    # position, path
    changes: pd.DataFrame
    # Of `tests`, if dependencies have been uploaded.
    reach: Reach | None

    @cached_property
    def tested(self) -> Array:
        return np.flatnonzero(self.commits["is_tested"].to_numpy())


@dataclass(frozen=True)
class History(Codebase):
    """A step is a passing or failing verdict.

    Its `tests` also have `steps`; `has_trouble` if they failed or flaked on any variant; and `side_steps` and
    `side_flakes`, which count verdicts outside the history, such as on pull requests, and the FLAKY among them.
    """

    # Those of the tests with `has_trouble`.
    verdicts: Verdicts
    # test, passed, first, last, fixed, length, marked_culprit: in order of test and position.
    # A position is -1 for no earlier pass and for no mark, and `len(commits)` for no fix.
    failures: pd.DataFrame
    # test, position, is_flaky, failure, attempts, and what `read_attempts` and `read_messages` give: FAILED and FLAKY
    # verdicts, in the same order. `failure` is a row of `failures`, or -1.
    # `is_spoiled` says that the gate saw the test pass alone and keep failing in its order.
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
        """The chance that a test which ran on one tested commit runs on the next. Selection makes it low."""
        return self.verdicts.steps.share_followed()

    def steps_before(self, test: Array, position: Array) -> Array:
        """How many steps each test had before a tested commit at which it ran."""
        return self.verdicts.steps.count_before(test, position)

    def passes(self, group_of_test: Array, group: Array, position: Array) -> tuple[Array, Array]:
        """How many tests of each group passed at a tested commit, and how many passes the group had before it.

        Exact for tests with `has_trouble`. The others never failed, and count by how often they run.
        """
        run_share = np.where(self.tests["has_trouble"], 0, self.tests["steps"].to_numpy() / len(self.tested))
        of_others = np.bincount(group_of_test, run_share)[group]
        at, before = self.verdicts.clean_passes.count_in_groups(group_of_test, group, position)
        return of_others + at, of_others * np.searchsorted(self.tested, position) + before
