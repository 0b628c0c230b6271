"""The examples of the three tasks, with real ids and exact figures."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from flakypipe.config import Settings
from flakypipe.errors import FlakypipeError
from flakypipe.exports.dataset.clock import DAY, Events
from flakypipe.exports.dataset.commits import are_touched, describe_commits, read_timeline
from flakypipe.exports.dataset.labels import judged_commits, judged_verdicts, labelled, sample_verdicts
from flakypipe.exports.dataset.past import Past
from flakypipe.exports.dataset.results import Results
from flakypipe.tables.dataset import COMMIT_BREAKS_TASK, FAILURES_TASK, SPLITS, TEST_BREAKS_TASK
from flakypipe.tables.declaration import TEST
from flakypipe.warehouse import Snapshot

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


_VERDICT = [*TEST, "at"]


@dataclass(frozen=True)
class Examples:
    # Every commit of the history, by its number. `split` is null for those that are no example.
    commits: pd.DataFrame
    # By task. What a row tells of its commit is in `commits`, under the number in the row's `at`.
    rows: dict[str, pd.DataFrame]
    gap: timedelta


def build_examples(snapshot: Snapshot, settings: Settings, random: np.random.Generator) -> Examples:
    timeline = read_timeline(snapshot)
    results = Results.of(snapshot, settings, timeline)
    commits = describe_commits(snapshot, timeline, results.places.groupby("at")["time"].min())
    commits["split"], gap = assign_splits(commits, settings.dataset_gap_days)

    verdicts = judged_verdicts(snapshot, timeline)
    runs = _test_runs(snapshot, verdicts, settings.dataset_negatives_per_positive, random)
    runs = runs.join(commits["time"], "at")
    past = Past(results, results.first_failures(), runs)
    failures = past.of_failures()
    any_failure = Events(0, failures["time"])
    commits["project_failures"] = any_failure.between(0, commits["time"] - DAY, commits["time"])

    def touched(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(is_touched=are_touched(rows.join(commits["subjects"], "at")))

    # A failure on a commit that has already passed leaves nothing to ask.
    in_doubt = failures[failures["time"] <= failures["passed_time"]]
    rows = {
        FAILURES_TASK.name: touched(in_doubt.merge(verdicts, on=_VERDICT)),
        COMMIT_BREAKS_TASK.name: commits[["commit"]].join(judged_commits(snapshot, verdicts), "commit").reset_index(),
        TEST_BREAKS_TASK.name: touched(past.of_tests(runs)),
    }
    return Examples(commits, {name: labelled(each, snapshot) for name, each in rows.items()}, gap)


def _test_runs(
    snapshot: Snapshot, verdicts: pd.DataFrame, per_positive: int, random: np.random.Generator
) -> pd.DataFrame:
    # A test that is already failing cannot break.
    judged = verdicts.loc[verdicts["is_new"] | verdicts["is_flaky"], [*_VERDICT, "p", "is_confirmed"]]
    positives = judged[judged["p"] >= 0.5].assign(weight=1.0)
    drawn = sample_verdicts(snapshot, per_positive * len(positives), random).merge(judged, "left", _VERDICT)
    return pd.concat([drawn[~(drawn["p"] >= 0.5)].astype({"is_confirmed": object}), positives], ignore_index=True)
