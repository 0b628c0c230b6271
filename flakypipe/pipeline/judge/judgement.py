"""The model judge from end to end."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.pipeline.judge.causes import decide, from_outside, give_reasons
from flakypipe.pipeline.judge.changes import Changes
from flakypipe.pipeline.judge.culprits import find_culprits
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.fit import fit
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.kinship import relate
from flakypipe.pipeline.judge.priors import Priors

# Linear algebra libraries differ in their last bits.
_DECIMALS = 6


@dataclass(frozen=True)
class Judgement:
    # cause, p_breakage, culprit, is_from_outside, reason: one row per episode. The culprit is a position, or -1.
    episodes: pd.DataFrame
    # culprit, position, blame
    suspects: pd.DataFrame


def judge(history: History, episodes: Episodes, priors: Priors) -> Judgement:
    if not len(episodes):
        nothing = pd.DataFrame(columns=["cause", "p_breakage", "culprit", "is_from_outside", "reason"])
        return Judgement(nothing, pd.DataFrame(columns=["culprit", "position", "blame"], dtype=int))
    changes = Changes(history)
    kinship = relate(history.tests, changes.of_code)
    fitted = fit(history, episodes, kinship, changes, priors)
    cause = decide(history, episodes, fitted, priors.decision)
    is_real = cause == "breakage"
    is_outside = is_real & from_outside(episodes, fitted, changes)
    culprits = find_culprits(history, episodes, kinship, fitted, is_real, is_outside, priors.blame)
    judged = {
        "cause": cause,
        "p_breakage": np.round(fitted.broken, _DECIMALS),
        "culprit": culprits.culprit,
        "is_from_outside": is_outside,
        "reason": give_reasons(history, episodes, fitted, cause, culprits, priors.decision),
    }
    return Judgement(pd.DataFrame(judged), culprits.suspects.round({"blame": 2 * _DECIMALS}))
