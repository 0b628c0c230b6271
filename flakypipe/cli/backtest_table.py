"""Format a backtest for the terminal."""

from tabulate import tabulate

from flakypipe.core.hashes import short
from flakypipe.core.text import counted, printable
from flakypipe.exports.backtest.result import Backtest, Estimate, Score

_HEADERS = (
    "budget",
    "strategy",
    "breaking commits\ncaught",
    "transitions\ncaught",
    "safe skips",
    "delay,\nhours",
    "never\nseen",
    "saved",
    "APFD",
)
_BREAKS = {"repeated": "two failures in a row after a pass", "judged": "a failure that the judge calls a breakage"}
_COMMITS_SHOWN = 10


def describe(result: Backtest) -> str:
    table = tabulate(map(_cells, result.scores), _HEADERS, disable_numparse=True)
    replayed = (
        f"Replayed {counted(result.commits, 'commit')} up to {result.as_of}: {result.breaking_commits:,} with a break "
        f"({_BREAKS[result.breaks]}), {counted(result.transitions, 'real transition')}.\n"
        f"Budgets and savings are shares of the {result.cost_name}. New and edited tests run under every strategy.\n"
        "Brackets hold 95% intervals; --format json has them for every figure."
    )
    return f"{_conclusion(result)}\n\n{replayed}\n\n{table}"


def _conclusion(result: Backtest) -> str:
    if not result.breaking_commits:
        return "This history has no break, so no budget can be recommended."
    wanted = f"{_percent(result.wanted_recall)} of breaking commits"
    of_budget = {score.budget: score for score in result.scores if score.strategy == "flakypipe"}
    if result.recommended_budget is None:
        return f"{_saved_and_missed(of_budget[max(of_budget)], result)}\nNo budget tried caught {wanted}."
    score = of_budget[result.recommended_budget]
    return f"{_saved_and_missed(score, result)}\nRecommended for {wanted}: --budget {_percent(score.budget)}."


def _saved_and_missed(score: Score, result: Backtest) -> str:
    missed = score.missed_commits
    named = ", ".join(printable(short(commit)) for commit in missed[:_COMMITS_SHOWN])
    more = f" and {len(missed) - _COMMITS_SHOWN:,} more" * (len(missed) > _COMMITS_SHOWN)
    return (
        f"A budget of {_percent(score.budget)} saves {_value(score.time_saved, '.0%')} of the {result.cost_name} "
        f"and misses {len(missed) or 'none'} of {counted(result.breaking_commits, 'breaking commit')}"
        f"{': ' * bool(missed)}{named}{more}."
    )


def _cells(score: Score) -> list[str]:
    return [
        _percent(score.budget),
        score.strategy,
        f"{score.breaking_commits_caught:,}: {_with_interval(score.commit_recall, '.0%')}",
        _with_interval(score.transition_recall, ".0%"),
        _value(score.safe_skips, ".3%"),
        _value(score.delay_hours, ".1f"),
        f"{score.never_detected:,}",
        _value(score.time_saved, ".1%"),
        _with_interval(score.apfd, ".3f"),
    ]


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _value(estimate: Estimate | None, spec: str) -> str:
    return format(estimate.value, spec) if estimate else "-"


def _with_interval(estimate: Estimate | None, spec: str) -> str:
    return f"{estimate.value:{spec}} [{estimate.low:{spec}}, {estimate.high:{spec}}]" if estimate else "-"
