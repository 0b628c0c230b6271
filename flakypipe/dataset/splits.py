"""Splits by time, with a gap, so that one breakage seldom lies on both sides."""

from datetime import timedelta

import numpy as np
import pandas as pd

from flakypipe.errors import FlakypipeError
from flakypipe.tables.dataset import SPLITS

_VALIDATION_FROM, _TEST_FROM = 0.65, 0.8
_MOST_GAP_SHARE = 0.05


class TooLittleHistory(FlakypipeError):
    """There is nothing to export yet."""


def assign_splits(commits: pd.DataFrame, gap_days: float) -> tuple["pd.Series[str]", timedelta]:
    """The split of each commit that has one, and the gap.

    Nothing is known before the first tested commit, nor after the last, so only those between can be examples.
    """
    tested = commits.index[commits["is_tested"]]
    if len(tested) < 2:
        raise TooLittleHistory(
            "There is nothing to export yet: a data set needs results on two commits of the history."
        )
    times = commits.loc[tested[0] + 1 : tested[-1], "committed_at"]
    gap = min(timedelta(days=gap_days), (times.max() - times.min()) * _MOST_GAP_SHARE)
    validation, test = (times.iloc[int(len(times) * share)] for share in (_VALIDATION_FROM, _TEST_FROM))
    if validation == times.iloc[0]:
        return pd.Series(SPLITS[0], times.index), gap
    members = [times < validation - gap, (times >= validation) & (times < test - gap), times >= test]
    splits = pd.Series(np.select(members, SPLITS, ""), times.index)
    return splits[splits != ""], gap
