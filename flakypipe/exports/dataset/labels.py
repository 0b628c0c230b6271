"""Compute the labels, and sample the negatives. Unlike features, both use all that the release knows."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.core.outcomes import LETTERS, Outcome
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import count_steps, sample_steps
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES, SUSPECTS
from flakypipe.warehouse import Snapshot

# A failure is confirmed by a first attempt and two reruns.
_ATTEMPTS_TO_CONFIRM = 3
_CONFIDENCE_STEPS = 20
_FEWEST_SAMPLED, _MOST_SAMPLED = 5_000, 1_000_000


def judged_verdicts(snapshot: Snapshot, timeline: pd.DataFrame) -> pd.DataFrame:
    """Return each FAILED or FLAKY verdict of the history, with `p`, the chance that the failure is real."""
    history = timeline[timeline["is_history"]].reset_index()
    failing = Timeline.of(snapshot).non_passing("attempts", verdicts=[Outcome.FAILED, Outcome.FLAKY])
    verdicts = pa.concat_tables(failing).to_pandas().rename(columns={"position": "at"}).sort_values("at")

    columns = ["first_failed_commit", "last_passed_commit", "cause", "rule_cause", "p_breakage", "breakage_id"]
    failures = snapshot.read(FAILURES, [*TEST, *columns]).to_pandas()
    failures["began"] = failures["first_failed_commit"].map(history.set_index("commit")["at"]).astype("int64")
    rows = pd.merge_asof(verdicts, failures.sort_values("began"), left_on="at", right_on="began", by=list(TEST))

    is_flaky = rows["verdict"] == Outcome.FLAKY
    p = rows["p_breakage"].mask(is_flaky, 0.0)
    has_failed_reruns = rows["attempts"].str.count(LETTERS[Outcome.FAILED]) >= _ATTEMPTS_TO_CONFIRM
    return rows[[*TEST, "at"]].assign(
        p=p,
        is_confirmed=is_flaky | (has_failed_reruns & (p >= 0.5)),
        is_new=~is_flaky & (rows["at"] == rows["began"]) & rows["last_passed_commit"].notna(),
        is_flaky=is_flaky,
        cause=rows["cause"].mask(is_flaky, "flake"),
        rule_cause=rows["rule_cause"].mask(is_flaky, "flake"),
        breakage_id=rows["breakage_id"].mask(is_flaky),
    )


def judged_commits(snapshot: Snapshot, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return `p` for each suspect, by commit id: the chance that the commit caused at least one breakage."""
    breakages = verdicts[verdicts["is_new"]].groupby("breakage_id")[["p", "is_confirmed"]].max()
    suspects = snapshot.read(SUSPECTS).to_pandas().join(breakages, "breakage_id", how="inner")
    is_alone = ~suspects["breakage_id"].duplicated(keep=False)
    by_commit = suspects.assign(
        is_innocent=1 - suspects["blame"] * suspects["p"], is_confirmed=suspects["is_confirmed"] & is_alone
    ).groupby("commit")
    return pd.DataFrame({"p": 1 - by_commit["is_innocent"].prod(), "is_confirmed": by_commit["is_confirmed"].any()})


def labelled(rows: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    """Add each row's label, with its confidence and source. A row with no `p` is a negative."""
    p, is_confirmed = rows["p"].astype(float).fillna(0), rows["is_confirmed"].eq(True)
    confidence = np.round(np.maximum(p, 1 - p) * _CONFIDENCE_STEPS) / _CONFIDENCE_STEPS
    # The rule judge's 0 and 1 are not probabilities.
    is_by_rule = rows["p"].notna() & ~is_confirmed & (not snapshot.has(JUDGED_VERDICTS))
    return rows.assign(
        label=p >= 0.5,
        label_confidence=np.where(is_by_rule, np.nan, confidence),
        label_source=np.where(is_confirmed, "reruns", "computed"),
    )


def sample_verdicts(snapshot: Snapshot, wanted: int, random: np.random.Generator) -> pd.DataFrame:
    """Sample the history's passing and failing verdicts, each with a chance of one in `weight`.

    All rows share one weight, a power of two: a weight for each commit would reveal how many tests the commit had.
    """
    history = Timeline.of(snapshot)
    weight = 2 ** math.ceil(math.log2(max(count_steps(history) / min(max(wanted, _FEWEST_SAMPLED), _MOST_SAMPLED), 1)))
    drawn: pd.DataFrame = pa.concat_tables(sample_steps(history, 1 / weight, random)).to_pandas()
    return drawn.rename(columns={"position": "at"}).assign(weight=float(weight))
