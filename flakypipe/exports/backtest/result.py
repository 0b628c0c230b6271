"""Declare the result of a backtest, as it is printed and stored in the warehouse."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

BACKTEST_KEY = "backtests/latest.json"

StrategyName = Literal["flakypipe", "random", "most_recently_failed", "most_often_failed"]
BreakDefinition = Literal["repeated", "judged"]


class Estimate(BaseModel, frozen=True):
    """An estimate is a value with its 95% interval."""

    value: float
    low: float
    high: float


class Score(BaseModel, frozen=True):
    """A score measures one strategy at one budget. An estimate is null if the history has no data to measure it on."""

    strategy: StrategyName
    budget: float = Field(description="The share of test time allowed; of the tests, with no durations.")
    breaking_commits_caught: int = Field(description="Breaking commits at which a test that broke was run.")
    commit_recall: Estimate | None = Field(description="Their share of all breaking commits.")
    missed_commits: list[str] = Field([], description="The other breaking commits, in order.")
    transitions_caught: int = Field(description="Breaks and their fixes whose test was run at that very commit.")
    transition_recall: Estimate | None = Field(description="Their share of all real transitions.")
    safe_skips: Estimate | None = Field(description="The share of skipped runs that hid no real transition.")
    delay_hours: Estimate | None = Field(description="Mean time from a breaking commit to a failure that shows it.")
    never_detected: int = Field(description="Breaking commits that never showed; `delay_hours` leaves them out.")
    time_saved: Estimate | None = Field(description="The share of test time not spent; of runs, with no durations.")
    commits_over_budget: int = Field(description="Commits at which tests that must run took it over the budget.")
    apfd: Estimate | None = Field(description="Mean APFD of the whole order, at commits with a failure and 6+ tests.")


class Backtest(BaseModel, frozen=True):
    format_version: int = 1
    release_id: str = Field(description="The release that was replayed.")
    as_of: date
    breaks: BreakDefinition = Field(description="Two failures in a row after a pass, or the judge's breakages.")
    has_durations: bool = Field(True, description="If false, budgets and savings count tests and not their time.")
    commits: int = Field(description="Tested commits replayed.")
    breaking_commits: int = Field(description="Those at which a break first shows when every test runs.")
    transitions: int = Field(description="Real transitions: breaks and their fixes.")
    apfd_commits: int = Field(description="Commits that count toward `apfd`.")
    wanted_recall: float
    recommended_budget: float | None = Field(
        description="The least budget tried that caught `wanted_recall` of the breaking commits; null if none did."
    )
    scores: list[Score] = Field(description="By budget, then strategy.")

    @property
    def cost_name(self) -> str:
        return "test time" if self.has_durations else "tests"
