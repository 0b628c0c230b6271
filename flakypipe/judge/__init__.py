"""Decide whether each failure is a breakage, a flake or an outage, with a model that needs no labels.

Read `judge` below, and then in this order:

1. `history` is the input, and `priors` has every number that the judge assumes.
2. `episodes` lists the failures to explain, and `cohorts` gathers the related ones that happened together.
3. `flakes`, `breaks` and `outages` model the causes, `events` combines them, and `evidence` tells them apart.
4. `fit` learns the rates of the causes from the history, and `score` weighs the causes against each other.
5. `blame` shares each breakage's blame among its suspects, by their `commit_risk`.
6. `explain` names a cause and gives the reason.

The judge is plain NumPy and pandas, and knows neither the engine nor the warehouse.
"""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from flakypipe.judge.blame import BreakRates, find_culprits, out_of_reach
from flakypipe.judge.changes import Changes
from flakypipe.judge.episodes import Bounds, Episodes
from flakypipe.judge.explain import decide, from_outside, give_reasons
from flakypipe.judge.fit import fit_model
from flakypipe.judge.hierarchy import relate
from flakypipe.judge.history import History
from flakypipe.judge.priors import Priors

# Probabilities are rounded because linear algebra libraries differ in their last bits.
DECIMALS = 6


@dataclass(frozen=True)
class RealFailures:
    """These are the failures that a commit is to blame for, and the break rates that the judge learned."""

    # Each row holds a failure's `Bounds` and its test's columns from `Codebase.tests`.
    rows: pd.DataFrame
    rates: BreakRates


@dataclass(frozen=True)
class Judgement:
    # Each episode has cause, p_breakage, culprit, is_from_outside and reason. The culprit is a position, or -1.
    episodes: pd.DataFrame
    # Each suspect has culprit, position and blame.
    suspects: pd.DataFrame
    real: RealFailures | None = None


def judge(history: History, episodes: Episodes, priors: Priors) -> Judgement:
    if not len(episodes):
        nothing = pd.DataFrame(columns=["cause", "p_breakage", "culprit", "is_from_outside", "reason"])
        return Judgement(nothing, pd.DataFrame(columns=["culprit", "position", "blame"], dtype=int))
    changes = Changes(history)
    hierarchy = relate(history.tests, changes.of_code)
    fitted = fit_model(history, episodes, hierarchy, changes, priors)
    cause = decide(history, episodes, fitted, priors.decision)
    is_real = cause == "breakage"
    window = fitted.levels[-1].of_episode
    is_outside = is_real & (from_outside(episodes, fitted, changes) | out_of_reach(history, episodes, window, is_real))
    culprits = find_culprits(history, episodes, hierarchy, window, fitted.rates, is_real, is_outside, priors.blame)
    judged = {
        "cause": cause,
        "p_breakage": np.round(fitted.broken, DECIMALS),
        "culprit": culprits.culprit,
        "is_from_outside": is_outside,
        "reason": give_reasons(history, episodes, fitted, cause, culprits, priors.decision),
    }
    is_blamed = is_real & (culprits.culprit >= 0)
    bounds = {field.name: getattr(episodes, field.name)[is_blamed] for field in fields(Bounds)}
    real = history.tests[["test_id", "variant", "known_as", "file"]].iloc[bounds["test"]].assign(**bounds)
    return Judgement(pd.DataFrame(judged), culprits.suspects, RealFailures(real, fitted.rates))
