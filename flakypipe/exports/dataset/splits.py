"""Cut the commits by time into train, validation and test, with a gap before each cut."""

from datetime import timedelta

import numpy as np
import pandas as pd

from flakypipe.core.text import counted
from flakypipe.errors import FlakypipeError
from flakypipe.history.arrays import Array
from flakypipe.tables.dataset import SPLITS

_VALIDATION_FROM, _TEST_FROM = 0.65, 0.8
# A gap may take this share of the history's span, and both gaps together should hold at most this share of failures.
_MOST_GAP_SHARE, _MOST_FAILURES_IN_GAPS = 0.02, 0.02
_CUTS_TRIED = 200


class TooLittleHistory(FlakypipeError):
    """The history is too short to export anything yet."""


def possible_examples(commits: pd.DataFrame) -> pd.DataFrame:
    """Return the commits after the first tested one, up to the last tested one. Nothing is known outside that range."""
    tested = commits.index[commits["is_tested"]]
    return commits.loc[tested[0] + 1 : tested[-1]] if len(tested) else commits[:0]


def assign_splits(commits: pd.DataFrame, gap_days: float) -> tuple["pd.Series[str]", timedelta]:
    """Return the split of each commit that has one, and the gap. `failures` and `real_failures` count a commit's rows.

    The cuts move from their usual positions as far as it takes to leave failures in every split, both labels in train,
    and few failures in the gaps. Failures come in bursts, so a fixed cut could miss these goals.
    """
    times = commits["committed_at"]
    failures, real = (np.append(0, commits[name].cumsum()) for name in ("failures", "real_failures"))
    failing = np.flatnonzero(commits["failures"])
    if times.iloc[failing].nunique() < len(SPLITS):
        raise too_little_history(len(failing))
    gap = min(timedelta(days=gap_days), (times.max() - times.min()) * _MOST_GAP_SHARE)
    tried = np.concatenate([_thinned(np.arange(len(times))), _thinned(failing)])
    starts = np.unique(times.searchsorted(times.iloc[tried]))
    ends = times.searchsorted(times.iloc[starts] - gap)
    first, second = np.triu_indices(len(starts), 1)
    train_end, validation, validation_end, test = ends[first], starts[first], ends[second], starts[second]

    kept = np.array(
        [failures[train_end], failures[validation_end] - failures[validation], failures[-1] - failures[test]]
    )
    penalties = (
        kept.min(axis=0) <= 0,
        (real[train_end] == 0) | (real[train_end] == kept[0]),
        np.maximum(1 - kept.sum(axis=0) / failures[-1], _MOST_FAILURES_IN_GAPS),
        abs(validation - int(len(times) * _VALIDATION_FROM)) + abs(test - int(len(times) * _TEST_FROM)),
    )
    best = np.lexsort(penalties[::-1])[0]
    if penalties[0][best]:
        raise too_little_history(len(failing))
    splits = pd.Series("", times.index)
    spans = (slice(train_end[best]), slice(validation[best], validation_end[best]), slice(test[best], None))
    for split, span in zip(SPLITS, spans, strict=True):
        splits.iloc[span] = split
    return splits[splits != ""], gap


def _thinned(indexes: Array) -> Array:
    return indexes[:: 1 + len(indexes) // _CUTS_TRIED]


def too_little_history(failing_commits: int) -> TooLittleHistory:
    return TooLittleHistory(
        "There is nothing to export yet, because a split would be empty. Train, validation and test each need a commit "
        f"with a failure, some time apart. The history has {counted(failing_commits, 'such commit')}. "
        "Wait for more runs, or load older ones, as with `flakypipe import-github`."
    )
