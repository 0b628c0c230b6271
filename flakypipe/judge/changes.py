"""Look for signs of a failure's cause in the commits before it and in the commits that ended it."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from flakypipe.core.edits import is_prose
from flakypipe.history.arrays import Array, expand_ranges
from flakypipe.judge.history import Codebase


def are_prose(paths: "pd.Index[str]", tests: pd.DataFrame) -> Array:
    """Say which paths are prose. A page whose examples are run is a test instead. `tests` has `test_id` and `file`."""
    is_page = np.fromiter(map(is_prose, paths), bool)
    if not is_page.any():
        return is_page
    holders = pd.concat([tests["file"], tests["test_id"].str.replace("::.*", "", regex=True)])
    return np.asarray(is_page & ~paths.isin(holders.unique()))


class Changes:
    def __init__(self, codebase: Codebase) -> None:
        path, paths = pd.factorize(codebase.changes["path"].astype(str))
        position, self._commits = codebase.changes["position"].to_numpy(), len(codebase.commits)
        is_code = ~are_prose(paths, codebase.tests)[path]
        self.of_code = codebase.changes[is_code]
        self._files = csr_array(
            (np.ones(is_code.sum()), (position[is_code], path[is_code])), (self._commits, len(paths))
        )
        # A commit whose changes are unknown may have changed anything.
        is_harmless = np.zeros(self._commits, bool)
        is_harmless[np.setdiff1d(position, position[is_code])] = True
        self._known_before = np.concatenate([[0], np.cumsum(np.isin(np.arange(self._commits), position))])
        self._risky_before = np.concatenate([[0], np.cumsum(~is_harmless)])

    def risky(self, after: Array, until: Array) -> Array:
        """Count the commits in each range that may have changed more than prose."""
        return np.asarray(self._risky_before[until + 1] - self._risky_before[after + 1])

    def are_known(self, after: Array, until: Array) -> Array:
        """Say whether the changes of every commit in each range are known. A future commit's changes are unknown."""
        return np.asarray(
            self._known_before[(until + 1).clip(max=self._commits)] - self._known_before[after + 1] == until - after
        )

    def undone(self, passed: Array, first: Array, last: Array, fixed: Array) -> tuple[Array, Array]:
        """Say whether each failure's ending commits changed a suspect's file, and give the share of commits that do."""
        is_bounded = (passed >= 0) & (fixed < self._commits)
        suspected, ending = (
            self._files_of(after, np.where(is_bounded, until, after))
            for after, until in ((passed, first), (last, fixed))
        )
        by_chance = suspected @ self._files.sum(axis=0) / self._commits
        return np.asarray((suspected * ending).sum(axis=1) > 0), np.asarray(by_chance.clip(max=1))

    def _files_of(self, after: Array, until: Array) -> csr_array:
        row, position = expand_ranges(after + 1, until + 1)
        ranges = csr_array((np.ones(len(row)), (row, position)), (len(after), self._commits))
        return (ranges @ self._files).sign()
