"""Gather everything that the page shows from one release."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from markupsafe import Markup

from flakypipe.config import Settings
from flakypipe.core.marks import Mark, mutes_in_force
from flakypipe.exports.backtest.result import Backtest
from flakypipe.exports.report import charts, trends
from flakypipe.exports.report.breakages import ShownBreakages, read_breakages
from flakypipe.exports.report.details import details_of
from flakypipe.exports.report.flakes import Flakes, read_flakes
from flakypipe.exports.report.health import PipelineHealth, read_backtest, read_health
from flakypipe.exports.report.histories import Histories
from flakypipe.exports.report.listing import Listing, read_listing
from flakypipe.exports.report.period import Period
from flakypipe.exports.report.statuses import read_statuses
from flakypipe.history.breakages import is_judged_by_model, running_tests
from flakypipe.history.causes import Causes
from flakypipe.history.owners import Owners
from flakypipe.tables.declaration import Row
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import PROJECT_STATUS, SCORECARD
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.release import Release

_SHOWN = 50


@dataclass(frozen=True)
class Projects:
    shown: list[Row]
    states: Counter[str]


def read_projects(snapshot: Snapshot) -> Projects:
    rows = snapshot.read(PROJECT_STATUS).to_pylist()
    rows.sort(key=lambda row: (row["state"] != "red", row["state"] == "green", row["p_green"] or 0, row["project"]))
    return Projects(rows[:_SHOWN], Counter(row["state"] for row in rows))


@dataclass(frozen=True)
class PageContent:
    release: Release
    period: Period
    by_model: bool
    listing: Listing
    flakes: Flakes
    breakages: ShownBreakages
    marks: list[Mark]
    mutes: list[Mark]
    scorecard: list[Row]
    projects: Projects
    outcomes: list[Row]
    extensions: list[Row]
    extension_count: int
    backtest: Backtest | None
    health: PipelineHealth
    charts: dict[str, Markup]


def gather(snapshot: Snapshot, settings: Settings) -> PageContent:
    owners = Owners(settings.codeowners, snapshot) if settings.codeowners else None
    period, by_model = Period.of(snapshot, settings.report_news_days), is_judged_by_model(snapshot)
    running, flakes = running_tests(snapshot), read_flakes(snapshot, period, by_model)
    breakages = read_breakages(period, running)
    marks = [Mark(**row) for row in snapshot.read(MARKS).sort_by([("marked_at", "descending")]).to_pylist()]
    mutes = mutes_in_force(marks, period.end - timedelta.resolution)
    statuses = read_statuses(snapshot, period, running, flakes.by_test)
    listing = read_listing(statuses, breakages, owners, marks, settings.report_max_tests)

    causes = Causes(snapshot)
    histories = Histories(snapshot, period, [each["key"] for test in listing.tests for each in test["variants"]])
    for test in listing.tests:
        test["strip"] = histories.strip(each["key"] for each in test["variants"])
        test["is_muted"] = any(mute.test_id == test["test_id"] for mute in mutes)
        test["details"] = details_of(test, histories, marks, causes, settings)

    daily, backtest = trends.daily_outcomes(snapshot), read_backtest(snapshot)
    extensions, extension_count = trends.extension_rates(snapshot)
    drawn = {
        "outcomes": charts.outcomes_chart(trends.daily_trouble(period.history, daily), snapshot.release),
        "extensions": charts.extensions_chart(extensions),
        "backtest": charts.backtest_chart(backtest) if backtest else Markup(),
        **_monthly_charts(period, by_model),
    }
    return PageContent(
        release=snapshot.release,
        period=period,
        by_model=by_model,
        listing=listing,
        flakes=flakes,
        breakages=breakages,
        marks=marks,
        mutes=mutes,
        scorecard=snapshot.read(SCORECARD).sort_by("judge").to_pylist(),
        projects=read_projects(snapshot),
        outcomes=trends.outcomes_by_owner(daily),
        extensions=extensions,
        extension_count=extension_count,
        backtest=backtest,
        health=read_health(snapshot),
        charts=drawn,
    )


def _monthly_charts(period: Period, by_model: bool) -> dict[str, Markup]:
    snapshot, failures = period.history.snapshot, trends.monthly_failures(period.history, by_model)
    rates = trends.monthly_rates(snapshot, failures)
    first = min((row["month"] for row in (*failures, *rates)), default="")
    months = [month for month in trends.last_months(snapshot, trends.MONTHS_SHOWN) if month >= first]
    return {"failures": charts.failures_chart(failures, months), "rates": charts.rates_chart(rates, months)}
