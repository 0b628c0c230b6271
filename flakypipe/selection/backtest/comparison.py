"""Every strategy at every budget."""

from collections.abc import Callable, Iterator, Sequence

from flakypipe.config import Settings
from flakypipe.model.backtest import Score, Strategy
from flakypipe.selection.backtest.replay import replay
from flakypipe.selection.backtest.scoring import Scorecard
from flakypipe.selection.backtest.strategies import MostOftenFailed, MostRecentlyFailed, Picker, Production, Random
from flakypipe.selection.backtest.truth import Truth
from flakypipe.selection.budget import Budget
from flakypipe.selection.history import History


def compare(history: History, truth: Truth, settings: Settings) -> Iterator[Score]:
    pickers: dict[Strategy, Callable[[History], Picker]] = {
        "flakypipe": lambda history: Production(history, settings.max_skip_days, settings.selection_history_runs),
        "random": Random,
        "most_recently_failed": MostRecentlyFailed,
        "most_often_failed": MostOftenFailed,
    }
    for share in sorted(set(settings.backtest_budgets)):
        for strategy, picker in pickers.items():
            replayed = replay(history, picker(history), Budget(share))
            yield Scorecard(truth, len(history.tests), replayed).score(strategy, share)


def recommend(scores: Sequence[Score], recall: float) -> float | None:
    ours = ((score.budget, score.commit_recall) for score in scores if score.strategy == "flakypipe")
    return min((budget for budget, caught in ours if caught and caught.value >= recall), default=None)
