"""List the episodes to explain: every failure, and every FLAKY verdict, which is known to be no lasting break."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.core.outcomes import FAILURES_OF_OUTSIDE_BREAK
from flakypipe.history.arrays import Array, look_up, pair, sum_by
from flakypipe.judge.history import History

_OF_MESSAGES = ["text", "template", "symptom"]


@dataclass(frozen=True)
class Bounds:
    """Bounds say when each episode began and ended, in order of test and position."""

    test: Array
    # These are the positions of the last pass before the episode, its first and last failing commits, and its fix.
    passed: Array
    first: Array
    last: Array
    fixed: Array
    # The marked culprit is the position of the commit that a person has blamed, or -1.
    marked_culprit: Array

    def __len__(self) -> int:
        return len(self.test)


@dataclass(frozen=True)
class Episodes(Bounds):
    length: Array
    steps_before: Array
    # Repeats are the failed attempts beyond the first on each commit.
    repeats: Array
    # `failure` is the episode's row in `History.failures`, or -1 for a FLAKY verdict.
    failure: Array
    # The episode began on a commit on which the test had already passed.
    began_after_a_pass: Array
    # These three describe the episode's usual message, as `read_messages` gives them.
    text: Array
    template: Array
    symptom: Array
    is_marked_outage: Array

    @property
    def is_flaky(self) -> Array:
        return np.asarray(self.failure < 0)


def find_episodes(history: History) -> tuple[Episodes, pd.DataFrame]:
    """Return the episodes, and separately the FLAKY verdicts that are no evidence of flakiness.

    Such a verdict means that a failure began or ended between two runs of one commit. It is a row of `non_passing` with
    `is_open` and `edge_of`, which is the first position of the adjoining failure, or -1.
    """
    failures = _failures(history)
    flaky = history.non_passing[history.non_passing["is_flaky"]]
    test, position, later = (flaky[name].to_numpy() for name in ("test", "position", "failed_later_runs"))
    step = history.steps_before(test, position)

    def adjoining(steps: "pd.Series[int]", wanted: Array) -> pd.DataFrame:
        keys = pair(failures["test"].to_numpy(), steps.to_numpy())
        row = look_up(keys, np.arange(len(failures)), pair(test, wanted), -1)
        return failures[["first", "length", "template"]].reindex(row, fill_value=-1)

    following = adjoining(failures["steps_before"], step + 1)
    preceding = adjoining(failures["steps_before"] + failures["length"], step)
    is_open, template = step + 1 == history.tests["steps"].to_numpy()[test], flaky["template"].to_numpy()
    opens = (later > 0) & (following.index >= 0)
    closes = (preceding["length"].to_numpy() > 1) & (preceding["template"].to_numpy() == template) & (template >= 0)
    # One late failure followed by a pass on the next commit is what any flake looks like.
    is_apart = opens | closes | (later >= FAILURES_OF_OUTSIDE_BREAK) | ((later > 0) & is_open)
    is_convincing = (later >= FAILURES_OF_OUTSIDE_BREAK) | (following["template"].to_numpy() == template)
    failures["repeats"] += sum_by(following.index.to_numpy()[opens], later[opens], len(failures)).astype(int)
    failures["began_after_a_pass"] = failures.index.isin(following.index[opens & is_convincing])

    bounds = np.concatenate([[-1], history.tested, [len(history.commits)]])
    at = np.searchsorted(bounds, position)
    flakes = flaky[["test", *_OF_MESSAGES, "is_marked_outage"]].assign(
        passed=bounds[at - 1],
        first=position,
        last=position,
        fixed=bounds[at + 1],
        length=1,
        steps_before=step,
        repeats=np.maximum(flaky["failed_attempts"].to_numpy() - 1, 0),
        failure=-1,
        began_after_a_pass=False,
        marked_culprit=-1,
    )[~is_apart]
    columns = {name: np.concatenate([failures[name], flakes[name]]) for name in flakes.columns}
    order = np.argsort(pair(columns["test"], columns["first"]))
    edge_of = np.select([opens, closes], [following["first"], preceding["first"]], -1)
    apart = flaky.assign(is_open=is_open & (later > 0), edge_of=edge_of)[is_apart]
    return Episodes(**{name: values[order] for name, values in columns.items()}), apart


def _failures(history: History) -> pd.DataFrame:
    """Return the failures with facts from their verdicts. The usual message is the commonest; the latest wins a tie."""
    failures, failed = history.failures, history.non_passing[~history.non_passing["is_flaky"]]
    failure = failed["failure"].to_numpy()
    times_said = failed.groupby(["failure", "template"])["test"].transform("size") * (failed["template"] >= 0)
    usual = failed.iloc[np.lexsort((failed["position"], times_said, failure))].drop_duplicates("failure", keep="last")
    return failures.assign(
        failure=np.arange(len(failures)),
        steps_before=history.steps_before(failures["test"].to_numpy(), failures["first"].to_numpy()),
        repeats=sum_by(failure, failed["failed_attempts"].to_numpy() - 1, len(failures)).astype(int),
        is_marked_outage=sum_by(failure, ~failed["is_marked_outage"].to_numpy(), len(failures)) == 0,
        **{name: usual[name].to_numpy() for name in _OF_MESSAGES},
    )
