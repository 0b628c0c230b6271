"""Score the judge against a history's `truth/failures.csv`."""

import pandas as pd
import pyarrow.compute as pc

from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.judge.batches import Batch
from flakypipe.pipeline.judge.stored import assemble
from flakypipe.pipeline.judge.verdicts import judge_verdicts
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES

TEST = ["test_id", "variant"]
FAILURE = [*TEST, "position"]


def commits_of(snapshot):
    return Timeline.of(snapshot).commits.to_pandas()


def labelled_failures(snapshot, truth_file):
    """The failures that the truth knows, with `is_real` if any of their verdicts is a breakage, and `true_culprit`."""
    truth = pd.read_csv(truth_file, dtype=str, keep_default_na=False)
    position = commits_of(snapshot).set_index("commit")["position"]
    truth = truth.assign(
        variant=truth.get("variant", ""),
        position=truth["commit"].map(position),
        is_real=truth["cause"] == "breakage",
        true_culprit=truth["culprit"].where(truth["culprit"] != ""),
    )
    verdicts = snapshot.read(JUDGED_VERDICTS).filter(pc.field("length") > 0).to_pandas().sort_values(FAILURE)
    verdicts["began"] = verdicts["position"].where(verdicts["is_first"]).ffill().astype(int)
    labels = (
        verdicts.merge(truth, on=FAILURE)
        .groupby([*TEST, "began"], as_index=False)
        .agg(is_real=("is_real", "any"), true_culprit=("true_culprit", "first"))
    )
    failures = snapshot.read(FAILURES).to_pandas()
    failures["position"] = failures["first_failed_commit"].map(position)
    return failures.merge(labels.rename(columns={"began": "position"}), on=FAILURE)


def on_their_first_night(snapshot, failures):
    """The same failures, each judged from the commits up to the end of the day it began. For a history of one batch."""
    commits = commits_of(snapshot)
    day = commits["time"].dt.date
    stops = (commits.groupby(day)["position"].transform("max") + 1)[failures["position"]].to_numpy()
    nights = []
    for stop, begun in failures[[*FAILURE, "is_real", "true_culprit"]].groupby(stops):
        history = assemble(snapshot, Batch(range(stop), range(stop), (), ""))
        verdicts, _ = judge_verdicts(history, range(begun["position"].min(), stop))
        nights.append(begun.merge(verdicts.to_pandas(), on=FAILURE, validate="1:1"))
    return pd.concat(nights, ignore_index=True)


def scores(is_real, is_called_real):
    hits = (is_real & is_called_real).sum()
    return {
        "precision": hits / max(is_called_real.sum(), 1),
        "recall": hits / is_real.sum(),
        "f1": 2 * hits / (is_real.sum() + is_called_real.sum()),
    }


def model_scores(failures):
    real, blamed = failures[failures["is_real"]], failures.dropna(subset="true_culprit")
    return {
        **scores(failures["is_real"], failures["cause"] == "breakage"),
        "culprit": (blamed["culprit"] == blamed["true_culprit"]).mean(),
        "real_called_flake": (real["cause"] == "flake").mean(),
        "real_called_infrastructure": (real["cause"] == "infrastructure").mean(),
        "unknown": (failures["cause"] == "unknown").mean(),
    }


def calibration(failures):
    band = pd.cut(failures["p_breakage"], [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1], include_lowest=True)
    return failures.groupby(band, observed=False).agg(
        failures=("is_real", "size"), mean_p=("p_breakage", "mean"), real=("is_real", "mean")
    )
