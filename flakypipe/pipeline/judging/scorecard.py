"""Try the judge on a history's own reruns: hide them, judge the first attempts, and compare."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.config.night import RuleSettings
from flakypipe.core.outcomes import LETTERS, Outcome
from flakypipe.history.arrays import Array, extreme_by
from flakypipe.history.totals import streaks_of
from flakypipe.judge import judge
from flakypipe.judge.episodes import find_episodes
from flakypipe.judge.history import History
from flakypipe.judge.priors import PRIORS, Priors
from flakypipe.pipeline import method
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_TRIALS
from flakypipe.tables.judged import SCORECARD
from flakypipe.tables.published import EDGES

_FAILED, _PASSED, _FLAKY = (LETTERS[each] for each in (Outcome.FAILED, Outcome.PASSED, Outcome.FLAKY))
_NO_STEP = re.compile(f"[^{_FAILED}{_PASSED}{_FLAKY}]")
# With fewer real failures or fewer flakes than this, one failure moves a score by a tenth.
FEWEST_LABELS = 10
_JUDGES = {"model": "by_model", "transition rule": "by_rule", "two in a row": "by_length"}


def label_of(attempts: str) -> str | None:
    """Return what reruns show a failed first attempt to be: `breakage`, `flake` or "". Return None for no failure."""
    steps = _NO_STEP.sub("", attempts).replace(_FLAKY, _FAILED + _PASSED)
    if not steps.startswith(_FAILED):
        return None
    return "flake" if steps[1:2] == _PASSED else "breakage" if steps[2:] and _PASSED not in steps else ""


def first_attempts(history: History) -> History:
    """Return the history without its reruns. Each non-passing verdict has what its reruns showed as `label`."""
    kind, distinct = pd.factorize(history.non_passing["attempts"])
    non_passing = history.non_passing.assign(label=np.array([label_of(each) for each in distinct], object)[kind])
    non_passing = non_passing[non_passing["label"].notna()].reset_index(drop=True)
    test, position = non_passing["test"].to_numpy(), non_passing["position"].to_numpy()
    verdicts = history.verdicts.failed_only_at(test, position)

    step = verdicts.steps.count_before(test, position)
    opens = (np.diff(test, prepend=-1) != 0) | (np.diff(step, prepend=-1) != 1)
    closes = np.roll(opens, -1)
    fixed = verdicts.steps.position_of(test[closes], step[closes] + 1)
    failures = pd.DataFrame(
        {
            "test": test[opens],
            "passed": verdicts.steps.position_of(test[opens], step[opens] - 1),
            "first": position[opens],
            "last": position[closes],
            "fixed": np.where(fixed < 0, len(history.commits), fixed),
            "length": step[closes] - step[opens] + 1,
            "marked_culprit": -1,
        }
    )
    non_passing = non_passing.assign(
        failure=np.cumsum(opens) - 1, is_flaky=False, failed_attempts=1, failed_later_runs=0, is_marked_outage=False
    )
    # Flakes on pull requests were found by reruns too.
    tests = history.tests.assign(off_history_passes=0, off_history_flakes=0)
    return replace(history, tests=tests, verdicts=verdicts, failures=failures, non_passing=non_passing)


def labelled(history: History) -> pd.DataFrame:
    """Return the failures that have a verdict with a `label`. A failure is real if any label is `breakage`."""
    labels = history.non_passing[~history.non_passing["is_flaky"] & (history.non_passing["label"] != "")]
    is_real = (labels["label"] == "breakage").groupby(labels["failure"]).any()
    return history.failures.loc[is_real.index].assign(is_real=is_real)


def judged(history: History, priors: Priors = PRIORS) -> pd.DataFrame:
    """Return the model's judgement of each failure, indexed by its row in `history.failures`."""
    episodes, _ = find_episodes(history)
    return judge(history, episodes, priors).episodes.set_axis(episodes.failure)[~episodes.is_flaky]


def by_rule(history: History, rules: RuleSettings) -> Array:
    """Say for each failure whether the transition rule calls it a breakage."""
    months = pa.array(history.commits["month"], pa.string())
    streaks = streaks_of(history.verdicts, pa.table(history.tests[list(TEST)]), months)
    commits = pa.table(history.commits).append_column("position", [np.arange(len(months))])
    commits = commits.append_column("is_in_window", pa.repeat(False, len(months)))
    inputs = {"streaks": streaks, "commits": commits, "earlier_edges": EDGES.schema.empty_table()}
    causes = method.query(["rule_causes"], inputs, first_month_read="", **rules.model_dump())[0].to_pandas()
    failures = history.failures.join(history.tests[list(TEST)].astype(str), on="test")
    found = failures.merge(causes, "left", left_on=[*TEST, "first"], right_on=[*TEST, "first_failed_position"])
    return np.asarray(found["rule_cause"] == "breakage")


def trial_of(history: History, positions: range, rules: RuleSettings) -> pa.Table:
    """Return the rows of `judged_trials` for the failures that began at these positions."""
    if not history.non_passing["attempts"].str.contains(f"..|{_FLAKY}").any():
        return JUDGED_TRIALS.schema.empty_table()
    history = first_attempts(history)
    rows = labelled(history)
    rows = rows[rows["first"].between(positions.start, positions.stop - 1)]
    # A CI that retries only once shows no failure to be real, and judging it again would be wasted.
    if rows["is_real"].any():
        by_model = judged(history)["cause"].loc[rows.index] == "breakage"
        rows = rows.assign(by_model=by_model, by_rule=by_rule(history, rules)[rows.index], by_length=rows["length"] > 1)
    rows = rows.rename(columns={"first": "position"}).reindex(columns=JUDGED_TRIALS.names)
    return pa.Table.from_pandas(rows, JUDGED_TRIALS.schema, preserve_index=False)


def scores(is_real: Array, is_called_real: Array, position: Array) -> dict[str, float]:
    """Score the claim that a failure is a real breakage. Mass failures cannot dominate `f1_by_commit`."""

    def f1(real: Array, called: Array) -> float:
        return float(2 * (real & called).sum() / max(real.sum() + called.sum(), 1))

    hits = (is_real & is_called_real).sum()
    by_commit = (extreme_by(np.maximum, position, each, position.max() + 1) for each in (is_real, is_called_real))
    return {
        "precision": hits / max(is_called_real.sum(), 1),
        "recall": hits / max(is_real.sum(), 1),
        "f1": f1(is_real, is_called_real),
        "f1_by_commit": f1(*by_commit),
    }


def scorecard(trials: pa.Table) -> pa.Table:
    tried = trials.drop_null()
    rows = tried if len(tried) else trials
    is_real = rows["is_real"].to_numpy()
    real, others = int(is_real.sum()), int((~is_real).sum())
    note = (
        f"Too few labels to score: reruns show {real:,} failures to be real and {others:,} to be flakes, and it takes "
        f"{FEWEST_LABELS} of each. A failure is shown to be real when two more attempts on its commit fail too."
    )
    cards = [
        {"judge": name, "failures": len(rows), "real_failures": real}
        | (
            scores(is_real, rows[column].to_numpy(), rows["position"].to_numpy())
            if min(real, others) >= FEWEST_LABELS
            else {"note": note}
        )
        for name, column in _JUDGES.items()
    ]
    return pa.Table.from_pylist(cards, SCORECARD.schema)
