"""Score the judge with each kind of evidence, and each special case, turned off in turn."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flakypipe.config import Settings
from flakypipe.config.night import RuleSettings
from flakypipe.errors import FlakypipeError
from flakypipe.judge.evidence.messages import OTHER
from flakypipe.judge.history import History
from flakypipe.judge.priors import PRIORS, Priors, Rate
from flakypipe.pipeline.judging.batches import batches_of
from flakypipe.pipeline.judging.loading import assemble
from flakypipe.pipeline.judging.scorecard import by_rule, first_attempts, judged, labelled, scores
from flakypipe.tables.declaration import TEST
from flakypipe.tables.judged import CAUSES
from flakypipe.warehouse import Snapshot

_SURE = 0.95
_NEVER = Rate(1e-12, 1e12)

Ablation = Callable[[History], tuple[History, Priors]]


def _hiding(table: str, **columns: Any) -> Ablation:
    return lambda history: (replace(history, **{table: getattr(history, table).assign(**columns)}), PRIORS)


def _assuming(part: str, **values: Any) -> Ablation:
    changed: dict[str, Any] = {part: replace(getattr(PRIORS, part), **values)}
    return lambda history: (history, replace(PRIORS, **changed))


ABLATIONS: dict[str, Ablation] = {
    "the whole model": lambda history: (history, PRIORS),
    "without messages": _hiding("non_passing", text=-1, template=-1, symptom=OTHER),
    "without their symptoms": _hiding("non_passing", symptom=OTHER),
    "without variants": _hiding(
        "tests",
        known_as=lambda tests: pd.factorize(tests["variant"])[0].astype(str) + tests["known_as"].astype(str),
        variant="",
    ),
    "without related tests": _hiding("tests", known_as=lambda tests: pd.factorize(tests["known_as"])[0].astype(str)),
    "without changes": lambda history: (replace(history, changes=history.changes[:0]), PRIORS),
    "without signs of a fix": _assuming("breaks", reads_fixes=False),
    "without breaks that pass by themselves": _assuming("breaks", passes_by_itself=(0, 0)),
    "without outages": _assuming("outages", wide=_NEVER, local=_NEVER),
    "without shared flakes": _assuming("shared", longest=0),
    "without a case's other tests": _assuming("own", weight_of_case=0),
    "without tests that mostly fail": _assuming("own", mostly_failing_is_broken=False),
    "without doubt of a long flake": _assuming("decision", longest_flake=np.inf),
    "without doubt of a new message": _assuming("messages", seldom_new=0),
    "without doubt of a first failure": _assuming("decision", needs_precedent=False),
}


def read_labels(file: Path) -> pd.DataFrame:
    try:
        labels = pd.read_csv(file, dtype=str, keep_default_na=False, skipinitialspace=True, encoding="utf-8-sig")
    except ValueError as error:
        raise FlakypipeError(f"{file} cannot be read as CSV in UTF-8: {error}") from None
    labels = labels.rename(columns=lambda name: name.strip().lower())
    if missing := [name for name in ("test_id", "commit", "cause") if name not in labels]:
        raise FlakypipeError(f"{file} has no column {missing[0]}. Its columns must be separated by commas.")
    labels = labels.assign(variant=labels.get("variant", ""), cause=labels["cause"].fillna("").str.strip().str.lower())
    if strange := sorted(set(labels["cause"]) - {*CAUSES, ""}):
        raise FlakypipeError(f"{file} has the cause {strange[0]!r}, which is none of {', '.join(CAUSES)}.")
    return labels[labels["cause"] != "unknown"]


def ablation(snapshot: Snapshot, settings: Settings, labels: pd.DataFrame | None = None) -> list[dict[str, Any]]:
    """Score each ablation and two simple rules against the labels, or else against the history's own reruns."""
    tried: dict[str, list[pd.DataFrame]] = {}
    for batch in batches_of(snapshot, settings):
        history = assemble(snapshot, batch)
        history = first_attempts(history) if labels is None else with_labels(history, labels)
        rows = labelled(history)
        rows = rows.loc[rows["first"].between(batch.judged.start, batch.judged.stop - 1), ["first", "is_real"]]
        for name, judgement in _judgements(history, settings) if len(rows) else ():
            tried.setdefault(name, []).append(rows.join(judgement))
    if not tried:
        raise FlakypipeError("No failure has a label. That takes reruns on the same commit, or --labels.")
    return [{"judge": name} | scores_of(pd.concat(parts)) for name, parts in tried.items()]


def with_labels(history: History, labels: pd.DataFrame) -> History:
    non_passing = history.non_passing
    named = history.tests[list(TEST)].astype(str).iloc[non_passing["test"]]
    named = named.assign(commit=history.commits["commit"].to_numpy()[non_passing["position"]])
    found = named.merge(labels.drop_duplicates([*TEST, "commit"]), how="left", on=[*TEST, "commit"])
    return replace(history, non_passing=non_passing.assign(label=found["cause"].fillna("").to_numpy()))


def scores_of(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the judge's scores on the labelled rows, with two shares added.

    `hidden` is the share of real failures called flakes. `sure_and_real` is the real share of those rated over 0.95.
    """
    is_real, cause = rows["is_real"].to_numpy(), rows["cause"].to_numpy()
    shares = {"hidden": cause[is_real] == "flake", "sure_and_real": is_real[rows["p_breakage"] > _SURE]}
    found = scores(is_real, cause == "breakage", rows["first"].to_numpy())
    return {name: round(float(value), 3) for name, value in found.items()} | {
        name: round(float(each.mean()), 3) if len(each) else None for name, each in shares.items()
    }


def _judgements(history: History, settings: Settings) -> Iterator[tuple[str, pd.DataFrame]]:
    for name, changed in ABLATIONS.items():
        yield name, judged(*changed(history))
    for name, is_real in (
        ("transition rule", by_rule(history, settings.only(RuleSettings))),
        ("two in a row", history.failures["length"] > 1),
    ):
        yield (
            name,
            pd.DataFrame({"cause": np.where(is_real, "breakage", "flake"), "p_breakage": np.where(is_real, 1, 0)}),
        )
