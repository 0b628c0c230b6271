"""What a browser shows equals what SQL finds in the published tables, on the demo and on a real history."""

import re
from collections import Counter
from datetime import date

import duckdb
import pytest
from playwright.sync_api import expect

from flakypipe.tables.catalog import PUBLISHED
from flakypipe.warehouse import Warehouse
from tests.support.environment import shared
from tests.support.pipeline import run_pipeline

VIEWS = """
SET TimeZone = 'UTC';
CREATE VIEW running AS SELECT * FROM (
    SELECT *, coalesce(last_ran_at, last_result_at) AS ran, max(ran) OVER (PARTITION BY variant) AS of_variant
    FROM tests
) QUALIFY ran >= of_variant - INTERVAL 3 DAY AND of_variant >= max(ran) OVER () - INTERVAL 8 DAY;
CREATE VIEW all_failures AS SELECT * FROM failures UNION ALL BY NAME SELECT * FROM build_failures;
CREATE VIEW broken AS SELECT * FROM running WHERE status = 'broken';
"""


def numbers(locator):
    return [int(each.replace(",", "")) for each in re.findall(r"\d[\d,]*", locator.text_content())]


def check_figures(page, snapshot):
    database = duckdb.connect()
    for name, table in PUBLISHED.items():
        database.register(name, snapshot.read(table))
    database.execute(VIEWS)

    def sql(query, *values):
        return database.execute(query, values).fetchall()

    def tests_in(rows):
        return sql(f"SELECT count(DISTINCT test_id) FROM {rows}")[0][0]

    def tips(section):
        return page.locator(f"#{section} [data-tip]").evaluate_all("(marks) => marks.map((mark) => mark.dataset.tip)")

    statuses = {
        "all": "tests",
        "flaky": "tests WHERE status = 'flaky'",
        "broken": "broken",
        "quarantined": "quarantine",
    }
    for status, rows in statuses.items():
        assert numbers(page.locator(f"[data-show={status}]")) == [tests_in(rows)], status
    assert numbers(page.locator("#broke .figure")) == [tests_in("broken")]
    expect(page.locator("header")).to_contain_text(f"{tests_in('tests'):,} tests")

    page.get_by_role("button", name="Flaky").click()
    while page.locator("#more").is_visible():
        page.locator("#more").click()
    cells = (
        "(rows) => rows.map((row) => [row.querySelector('bdi').textContent, +row.querySelector('.amount').textContent])"
    )
    shown = dict(page.locator("#tests tbody tr").evaluate_all(cells))
    assert shown == dict(
        sql("SELECT test_id, max(red_runs_of_id) FROM tests GROUP BY 1 HAVING bool_or(status = 'flaky')")
    )

    owners = [
        [numbers(cell)[0] for cell in row.locator(".amount").all()[:3]]
        for row in page.locator("#owners tbody tr").all()
    ]
    assert list(map(sum, zip(*owners, strict=True))) == [
        tests_in(statuses[each]) for each in ("all", "broken", "flaky")
    ]

    breakages = page.locator(".breakage-row:not([id^=breakage-outside])").all()
    assert breakages
    for breakage in breakages:
        name, text = breakage.get_attribute("id").removeprefix("breakage-"), " ".join(breakage.text_content().split())
        query = (
            "SELECT count(DISTINCT test_id), list(first_failed_commit ORDER BY first_failed_at)[1] FROM all_failures"
        )
        [(tests, first)] = sql(f"{query} WHERE breakage_id = ?", name)
        assert re.search(rf"First failed on {first[:12]}\S* Broke {tests:,} test", text), text
        [(blame,)] = sql("SELECT max(blame) FROM suspects WHERE breakage_id = ?", name)
        assert numbers(breakage.locator(".suspect").first)[-1] == pytest.approx(100 * blame, abs=1) or blame < 0.1
    still_failing = (
        "failures JOIN broken USING (test_id, variant) WHERE fixed_commit IS NULL AND breakage_id IS NOT NULL"
    )
    for (largest,) in sql(
        f"SELECT count(DISTINCT test_id) FROM {still_failing} GROUP BY breakage_id ORDER BY 1 DESC LIMIT 1"
    ):
        assert largest == 1 or f"With {largest - 1:,} other test" in page.locator("#broke").inner_text()

    since = snapshot.release.window_start
    for outcome, results in sql("SELECT outcome, sum(results) FROM outcomes WHERE day >= ? GROUP BY 1", since):
        name = "Retried until it passed" if outcome == "FLAKY" else outcome.replace("_", " ").capitalize()
        label = page.get_by_role("cell", name=name, exact=True)
        assert numbers(page.locator("#outcomes tr", has=label))[0] == results
    daily = sql(
        "SELECT day, owner, sum(results) FROM outcomes WHERE day >= ? AND owner IS NOT NULL GROUP BY ALL", since
    )
    shown = Counter()
    for tip in (tip for tip in tips("trends") if " for " in tip):
        day, results, owner = re.fullmatch(r"(\S+): ([\d,]+) results? for (\w+)", tip).groups()
        shown[date.fromisoformat(day), owner] = int(results.replace(",", ""))
    stated = Counter({(day, owner): results for day, owner, results in daily})
    # What differs from the runners' own words is the failures in outages, which move to infrastructure.
    moved = {day: results for (day, _), results in (shown - stated).items()}
    assert stated - shown == {(day, "development"): results for day, results in moved.items()}
    assert shown - stated == {(day, "infrastructure"): results for day, results in moved.items()}
    outages = sql(
        "SELECT first_failed_at::DATE FROM failures WHERE cause = 'infrastructure' AND first_failed_at >= ?", since
    )
    assert bool(moved) >= bool(outages)
    first_month = min(tips("rates"))[:7]
    by_month = sql("SELECT strftime(first_failed_at, '%Y-%m'), cause, count(*) FROM failures GROUP BY ALL")
    assert {tip for tip in tips("months") if "retry" not in tip} == {
        f"{month}, {cause}: {count:,}" for month, cause, count in by_month if month >= first_month
    }
    steps = sql(
        "SELECT month, sum(transitions), sum(transitions + keep_succeed + keep_failed) "
        "FROM monthly_transitions GROUP BY 1"
    )
    assert {tip.partition(" steps")[0] for tip in tips("rates") if "transitions" in tip} == {
        f"{month}, transitions: {count:,} in {of:,}" for month, count, of in steps if month >= first_month
    }


def test_on_the_demo(demo, report, visit, tmp_path):
    (tmp_path / "CODEOWNERS").write_text("/tests/test_c* @shop/c\n")
    check_figures(visit(report("--codeowners", tmp_path / "CODEOWNERS", warehouse=demo.warehouse)), demo.snapshot)


@pytest.mark.slow
def test_on_dask(request, report, visit, tmp_path):
    source = shared("histories/dask-distributed/source")
    run_pipeline(source, tmp_path / "warehouse")
    (tmp_path / "CODEOWNERS").write_text("* @dask/core\n/distributed/deploy/ @dask/deploy\n")
    page = visit(report("--codeowners", tmp_path / "CODEOWNERS", warehouse=tmp_path / "warehouse"))
    check_figures(page, Warehouse(str(tmp_path / "warehouse")).published())
