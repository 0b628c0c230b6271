"""The model judge from end to end."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flakypipe.pipeline.judge.causes import decide, give_reasons
from flakypipe.pipeline.judge.culprits import find_culprits
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.fit import fit
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.kinship import relate

# Linear algebra libraries differ in their last bits.
_DECIMALS = 6


@dataclass(frozen=True)
class Judgement:
    # cause, p_breakage, culprit, reason: one row per episode. The culprit is a position, or -1.
    episodes: pd.DataFrame
    # culprit, position, blame
    suspects: pd.DataFrame


def judge(history: History, episodes: Episodes) -> Judgement:
    if not len(episodes):
        nothing = pd.DataFrame(columns=["cause", "p_breakage", "culprit", "reason"])
        return Judgement(nothing, pd.DataFrame(columns=["culprit", "position", "blame"], dtype=int))
    kinship = relate(history)
    fitted = fit(history, episodes, kinship)
    cause = decide(history, episodes, fitted)
    culprits = find_culprits(history, episodes, kinship, fitted, cause == "breakage")
    judged = {
        "cause": cause,
        "p_breakage": np.round(fitted.broken, _DECIMALS),
        "culprit": culprits.culprit,
        "reason": give_reasons(history, episodes, fitted, cause, culprits),
    }
    return Judgement(pd.DataFrame(judged), culprits.suspects.round({"blame": 2 * _DECIMALS}))
