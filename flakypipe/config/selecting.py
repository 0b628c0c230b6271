"""Settings of test selection."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field


class SelectingSettings(BaseModel):
    max_skip_days: float = Field(
        21, gt=0, description="A test runs, whatever the budget, before it has been skipped for this many days."
    )
    selection_history_runs: int = Field(
        500, ge=1, description="Selection learns from this many of the newest tested commits, and as many pre-merge."
    )
    backtest_runs: int = Field(2000, ge=1, description="The backtest replays this many of the newest tested commits.")
    backtest_budgets: list[Annotated[float, Field(ge=0, le=1)]] = Field(
        [0.05, 0.1, 0.25, 0.5, 0.75, 1], min_length=1, description="The shares of test time that the backtest tries."
    )
    backtest_recall: float = Field(
        0.85, gt=0, le=1, description="The share of breaking commits that the recommended budget must catch."
    )
    backtest_breaks: Literal["repeated", "judged"] = Field(
        "repeated",
        description="What the backtest calls a break: two failures in a row after a pass, or the judge's breakages.",
    )
