"""A backtest for the terminal."""

from tabulate import tabulate

from flakypipe.core.text import counted
from flakypipe.exports.backtest.result import Backtest, Estimate, Score

_HEADERS = (
    "budget",
    "strategy",
    "breaking commits\ncaught",
    "transitions\ncaught",
    "safe skips",
    "delay,\nhours",
    "never\nseen",
    "time\nsaved",
    "APFD",
)
_BREAKS = {"repeated": "two failures in a row after a pass", "judged": "a failure that the judge calls a breakage"}


def describe(result: Backtest) -> str:
    table = tabulate(map(_cells, result.scores), _HEADERS, disable_numparse=True)
    replayed = (
        f"Replayed {counted(result.commits, 'commit')} up to {result.as_of}: {result.breaking_commits:,} with a break "
        f"({_BREAKS[result.breaks]}), {counted(result.transitions, 'real transition')}.\n"
        "Brackets hold 95% intervals; --format json has them for every figure."
    )
    return f"{replayed}\n\n{table}\n\n{_recommendation(result)}"


def _recommendation(result: Backtest) -> str:
    wanted = f"{_percent(result.wanted_recall)} of breaking commits"
    if not result.breaking_commits:
        return "This history has no break, so no budget can be recommended."
    if result.recommended_budget is None:
        return f"No budget tried caught {wanted}."
    score = next(s for s in result.scores if (s.strategy, s.budget) == ("flakypipe", result.recommended_budget))
    return (
        f"Recommended for {wanted}: --budget {_percent(score.budget)}. It caught {_shown(score.commit_recall, '.0%')} "
        f"and saved {_value(score.time_saved, '.0%')} of the test time."
    )


def _cells(score: Score) -> list[str]:
    return [
        _percent(score.budget),
        score.strategy,
        f"{score.breaking_commits_caught:,}: {_shown(score.commit_recall, '.0%')}",
        _shown(score.transition_recall, ".0%"),
        _value(score.safe_skips, ".3%"),
        _value(score.delay_hours, ".1f"),
        f"{score.never_detected:,}",
        _value(score.time_saved, ".1%"),
        _shown(score.apfd, ".3f"),
    ]


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _value(estimate: Estimate | None, spec: str) -> str:
    return format(estimate.value, spec) if estimate else "-"


def _shown(estimate: Estimate | None, spec: str) -> str:
    return f"{estimate.value:{spec}} [{estimate.low:{spec}}, {estimate.high:{spec}}]" if estimate else "-"
