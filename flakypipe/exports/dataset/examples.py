"""Build the examples of the three tasks, with real ids and exact figures."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from flakypipe.config import Settings
from flakypipe.exports.dataset.clock import EventTimes
from flakypipe.exports.dataset.commits import are_in_title, are_reached, are_touched, describe_commits, read_timeline
from flakypipe.exports.dataset.labels import judged_commits, judged_verdicts, labelled, sample_verdicts
from flakypipe.exports.dataset.past import Past
from flakypipe.exports.dataset.results import Results
from flakypipe.exports.dataset.splits import assign_splits, possible_examples, too_little_history
from flakypipe.ranking.commit_log import DAY_S
from flakypipe.tables.dataset import COMMIT_BREAKS_TASK, FAILURES_TASK, TEST_BREAKS_TASK
from flakypipe.tables.declaration import TEST
from flakypipe.warehouse import Snapshot

_VERDICT = [*TEST, "at"]


@dataclass(frozen=True)
class Examples:
    # `commits` has every commit of the history, by number. `split` is null for a commit that is not an example, and
    # `failures` counts the rows that the commit could give the failures task.
    commits: pd.DataFrame
    # `rows` is keyed by task. The facts about a row's commit are in `commits`, under the number in the row's `at`.
    rows: dict[str, pd.DataFrame]
    gap: timedelta


def build_examples(snapshot: Snapshot, settings: Settings, random: np.random.Generator) -> Examples:
    timeline = read_timeline(snapshot)
    results = Results.of(snapshot, settings, timeline)
    commits = describe_commits(snapshot, timeline, results.batches.groupby("at")["time"].min())
    if (candidates := possible_examples(commits).index).empty:
        raise too_little_history(0)

    verdicts = judged_verdicts(snapshot, timeline)
    runs = _test_runs(snapshot, verdicts, settings.dataset_negatives_per_positive, random)
    runs = runs.join(commits["time"], "at")
    past = Past(results, results.first_failures(), runs)
    failures = past.of_failures()
    any_failure = EventTimes(0, failures["time"])
    commits["project_failures"] = any_failure.between(0, commits["time"] - DAY_S, commits["time"])

    def with_change_features(rows: pd.DataFrame) -> pd.DataFrame:
        if settings.dataset_profile != "internal":
            return rows
        with_commit = rows.join(commits[["subjects", "title"]], "at")
        return rows.assign(
            is_touched=are_touched(with_commit),
            is_in_title=are_in_title(with_commit),
            is_reached=are_reached(rows, commits, snapshot, settings),
        )

    # A failure of a test that has already passed on the same commit leaves nothing to predict.
    in_doubt = failures[failures["time"] <= failures["passed_time"]]
    rows = {
        FAILURES_TASK.name: with_change_features(in_doubt.merge(verdicts, on=_VERDICT)),
        COMMIT_BREAKS_TASK.name: commits[["commit"]].join(judged_commits(snapshot, verdicts), "commit").reset_index(),
        TEST_BREAKS_TASK.name: with_change_features(past.of_tests(runs)),
    }
    rows = {name: labelled(each, snapshot) for name, each in rows.items()}
    labels = rows[FAILURES_TASK.name].groupby("at")["label"].agg(failures="size", real_failures="sum")
    commits = commits.join(labels.reindex(candidates, fill_value=0).astype(int))
    commits["split"], gap = assign_splits(commits.loc[candidates], settings.dataset_gap_days)
    return Examples(commits.assign(repository=snapshot.store.uri), rows, gap)


def _test_runs(
    snapshot: Snapshot, verdicts: pd.DataFrame, per_positive: int, random: np.random.Generator
) -> pd.DataFrame:
    # A test that is already failing cannot break.
    judged = verdicts.loc[verdicts["is_new"] | verdicts["is_flaky"], [*_VERDICT, "p", "is_confirmed"]]
    positives = judged[judged["p"] >= 0.5].assign(weight=1.0)
    drawn = sample_verdicts(snapshot, per_positive * len(positives), random).merge(judged, "left", _VERDICT)
    return pd.concat([drawn[~(drawn["p"] >= 0.5)].astype({"is_confirmed": object}), positives], ignore_index=True)
