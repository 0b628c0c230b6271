"""Walk through history as if a strategy had been in charge."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from flakypipe.selection.backtest.strategies import Decision, Picker
from flakypipe.selection.budget import Budget
from flakypipe.selection.features import DAY_S
from flakypipe.selection.history import History
from flakypipe.selection.runs import Run


def replay(history: History, picker: Picker, budget: Budget) -> Iterator[tuple[Run, Decision]]:
    """The candidates at a commit are the tests that really ran there.

    As in production, results are learned from overnight, and on the first day, with no tables yet, everything runs.
    """
    days = groupby(history.runs(), lambda run: run.change.time // DAY_S)
    for number, (_, runs) in enumerate(days):
        seen = []
        for run in runs:
            decision = picker.decide(run.change, run.tests, budget)
            if number == 0:
                decision = Decision(decision.order, np.ones(len(run.tests), bool))
            yield run, decision
            seen.append((run.only(decision.is_picked), run.tests[~decision.is_picked]))
        picker.learn(seen)
