"""Everything that the page says, gathered from one release."""

import hashlib
from collections import Counter
from dataclasses import dataclass

from markupsafe import Markup

from flakypipe.config.uses import ReportingSettings
from flakypipe.exports.backtest.result import Backtest
from flakypipe.exports.report import charts, trends
from flakypipe.exports.report.breakages import Breakages, read_breakages, read_open_failures
from flakypipe.exports.report.details import details_of
from flakypipe.exports.report.flakes import Flakes, read_flakes
from flakypipe.exports.report.histories import Histories
from flakypipe.exports.report.listing import Listing, is_judged_by_model, read_listing
from flakypipe.exports.report.owners import Owners, file_in
from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import Row, key_of
from flakypipe.exports.report.upkeep import Upkeep, read_backtest, read_upkeep
from flakypipe.tables.judged import PROJECT_STATUS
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
    breakages: Breakages
    projects: Projects
    outcomes: list[Row]
    extensions: list[Row]
    extension_count: int
    backtest: Backtest | None
    upkeep: Upkeep
    charts: dict[str, Markup]


def gather(snapshot: Snapshot, settings: ReportingSettings) -> PageContent:
    owners = Owners(settings.codeowners) if settings.codeowners else None
    period, by_model = Period.of(snapshot, settings.report_news_days), is_judged_by_model(snapshot)
    open_failures = read_open_failures(snapshot)
    breakages = read_breakages(snapshot, period, open_failures)
    flakes = read_flakes(snapshot, period, by_model)
    witnesses = [key_of(test) for breakage in breakages.shown for test in breakage["examples"]]
    listing = read_listing(snapshot, period, open_failures, flakes.by_test, witnesses, settings.report_max_tests)

    histories = Histories(snapshot, period, [test["key"] for test in listing.tests])
    for test, strip, events in zip(listing.tests, histories.strips, histories.events, strict=True):
        file = test["file"] or file_in(test["test_id"])
        test.update(strip=strip, file=file, owners=owners.of(file) if owners and file else [])
        test["last_breakage_id"] = next((event["breakage_id"] for event in events if event["breakage_id"]), None)
        # From the name alone, so that a link to a test still works on tomorrow's page.
        test["anchor"] = hashlib.sha256(test["key"].encode()).hexdigest()[:12]
        test["details"] = details_of(test, events, settings)

    daily, backtest = trends.daily_outcomes(snapshot), read_backtest(snapshot)
    extensions, extension_count = trends.extension_rates(snapshot)
    drawn = {
        "outcomes": charts.outcomes_chart(daily, snapshot.release),
        "extensions": charts.extensions_chart(extensions),
        "backtest": charts.backtest_chart(backtest) if backtest else Markup(),
        **_monthly_charts(snapshot),
    }
    return PageContent(
        release=snapshot.release,
        period=period,
        by_model=by_model,
        listing=listing,
        flakes=flakes,
        breakages=breakages,
        projects=read_projects(snapshot),
        outcomes=trends.outcomes_by_owner(daily),
        extensions=extensions,
        extension_count=extension_count,
        backtest=backtest,
        upkeep=read_upkeep(snapshot),
        charts=drawn,
    )


def _monthly_charts(snapshot: Snapshot) -> dict[str, Markup]:
    failures, transitions = trends.monthly_failures(snapshot), trends.monthly_transitions(snapshot)
    first = min((row["month"] for row in (*failures, *transitions)), default="")
    months = [month for month in trends.last_months(snapshot, trends.MONTHS_SHOWN) if month >= first]
    return {
        "failures": charts.failures_chart(failures, months),
        "transitions": charts.transitions_chart(transitions, months),
    }
