"""Every figure means what it says, and every link leads where it says, in a browser."""

import re
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from tests.exports.report.conftest import report_of
from tests.support.pipeline import results_of, run_pipeline, write_csv
from tests.support.releases import publish_histories


def band(page, title):
    rows = f"xpath=//h3[.='{title}']/following-sibling::div[preceding-sibling::h3[1][.='{title}']]//bdi"
    return page.locator("#grid [data-everyone]").locator(rows)


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    """On eleven variants, one test flakes in one run. Another flakes in two runs, on one variant."""
    folder, rows = tmp_path_factory.mktemp("matrix"), []
    for number in range(11):
        histories = {"wide": [*"PPPPP", "FP", *"P" * 14], "steady": "P" * 20}
        histories["narrow"] = ["FP" if number == 0 and at in (3, 12) else "P" for at in range(20)]
        for row in results_of(histories):
            rows.append(row | {"variant": f"v{number}", "run_id": f"{row['commit']}-{row['outcome']}"})
    write_csv(folder / "source/results.csv", rows)
    run_pipeline(folder / "source", folder / "warehouse")
    return report_of(folder / "warehouse")


def test_a_run_counts_once_however_many_variants_failed_in_it(matrix, visit):
    page = visit(matrix)
    expect(page.locator("#cost bdi")).to_have_text(["narrow", "wide"])
    expect(page.locator("#cost li")).to_contain_text(["Turned 2 runs red", "Turned 1 run red"])


def test_an_unknown_time_is_not_zero_and_no_outcome_is_named_like_the_flaky_tests(matrix, visit):
    page = visit(matrix, "#test=wide")
    expect(page.get_by_role("dialog")).to_contain_text("1 run turned red")
    assert "0 s of reruns" not in page.locator("body").text_content()
    expect(page.locator("#outcomes").get_by_role("cell", name="Flaky")).to_have_count(0)


def test_an_outage_is_not_put_down_to_development(tmp_path, report, visit):
    histories = {f"host{n}/test_job.py::test": "P" * 12 + "F" + "P" * 7 for n in range(30)}
    rows = [
        row | {"message": "No space left on device" * (row["outcome"] == "FAILED")} for row in results_of(histories)
    ]
    write_csv(tmp_path / "source/results.csv", rows)
    run_pipeline(tmp_path / "source", tmp_path / "warehouse")
    trends = visit(report(warehouse=tmp_path / "warehouse")).locator("#trends")
    # The text is for those who have no pointer.
    chart = trends.locator("details", has_text="results for")
    chart.locator("summary").press("Enter")
    expect(chart.get_by_role("listitem")).to_have_text([re.compile(": 30 results for infrastructure")])


def test_a_failing_test_in_no_breakage_has_its_facts_and_one_status(tmp_path, report, visit):
    columns = {"doubtful": {"status": "broken"}}
    publish_histories(tmp_path, {"doubtful": "PfPPPPPPuu", "mended": "PPPPPPBBPP"}, columns=columns)
    page = visit(report())
    card = page.locator("#broke")
    for text in ("0 open breakages", "Its cause is unknown, so it counts as broken", "c8", "run 8", "It went wrong"):
        expect(card).to_contain_text(text)
    expect(band(page, "Also failing now")).to_have_text(["doubtful"])
    expect(page.locator("#grid [data-everyone] bdi")).to_have_text(["mended", "doubtful"])


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """One large breakage is followed by many small ones, and the page has no room for all their tests."""
    histories = {f"large::{n:02}": "PBB" + "P" * 57 for n in range(30)} | {"flaky": "Pf" * 29 + "PP"}
    histories |= {f"small::{n}": "P" * n + "B" + "P" * (59 - n) for n in range(5, 50)}
    publish_histories(warehouse := tmp_path_factory.mktemp("crowded"), histories, hours_apart=6)
    return report_of(warehouse, report_max_tests=50)


def test_the_grids_broke_band_has_the_largest_breakage_and_only_breakages(crowded, visit):
    names = band(visit(crowded), "Broke").all_text_contents()
    assert {name.partition("::")[0] for name in names} == {"large", "small"}


def test_under_breakages_each_link_opens_a_test_and_the_rest_unfold(crowded, visit):
    page = visit(crowded, "#breakage-b1")
    links = page.locator("#breakages a[href^='#test=']").evaluate_all("(all) => all.map((each) => each.hash)")
    assert set() < {unquote(link.removeprefix("#test=")) for link in links} <= crowded.tests.keys()
    large = page.locator("#breakage-b1")
    large.get_by_text("and 25 more tests").click()
    expect(large.get_by_text("large::29")).to_be_visible()


@pytest.mark.parametrize(
    ("history", "told"),
    [("P" * 10 + "~" * 9 + "P", "is rising"), ("~" * 9 + "P" * 11, "is falling"), ("P~" * 10, "is neither")],
)
def test_a_sentence_gives_the_trend(tmp_path, report, visit, history, told):
    publish_histories(tmp_path, {"a": history})
    expect(visit(report()).locator("#trend")).to_contain_text(f"Flakiness {told}")


def test_a_dialog_opens_on_the_latest_message_and_run(tmp_path, report, visit):
    publish_histories(tmp_path, {("a", f"v{n}"): "PfPfPfPPfP" for n in range(20)})
    latest = visit(report(), "#test=a").get_by_role("list", name="Latest failure")
    expect(latest).to_be_in_viewport()
    expect(latest).to_contain_text(re.compile("It went wrong.*run 8|run 8.*It went wrong", re.DOTALL))


def test_an_owners_view_names_their_broken_tests(tmp_path, report, visit):
    publish_histories(tmp_path, {"cart/a.py::sum": "PPPPBB", "pay/b.py::card": "PPPBBB"})
    (tmp_path / "CODEOWNERS").write_text("/cart/ @cart\n/pay/ @pay\n")
    page = visit(report("--codeowners", tmp_path / "CODEOWNERS"), "#owner=%40pay")
    for part in (".news", "#grid"):
        expect(page.locator(f"{part} bdi:visible")).to_have_text(["pay/b.py::card"])


def test_a_link_moves_the_focus_and_back_returns_to_the_place(crowded, visit):
    page = visit(crowded)
    page.evaluate("scrollTo(0, 40)")
    page.get_by_role("link", name="Trends").evaluate("(link) => link.click()")
    expect(page.locator("#trends")).to_be_focused()
    page.go_back()
    page.wait_for_function("() => scrollY === 40")


def test_a_first_page_covers_three_repositories(tmp_path, cli, browser):
    repositories = {
        "shop": {"cart::sum": "PPPPPPPPBB", "cart::coupon": "PfPPPPPPPP"},
        "blog": {"feed::order": "PfPfPfPfPP"},
        "docs": {"links::check": "P" * 10},
    }
    for name, histories in repositories.items():
        publish_histories(tmp_path / name / "warehouse", histories)
    flags = [word for name in (*repositories, "lost") for word in ("--warehouse", tmp_path / name / "warehouse")]
    assert cli("report", *flags, "--out", tmp_path / "site").exit_code == 0

    page = browser.new_page(viewport={"width": 1200, "height": 800})
    page.goto((tmp_path / "site/index.html").as_uri())
    rows = [row.inner_text().split("\t") for row in page.locator("#repositories tbody tr").all()]
    assert [(row[0], *row[2:4]) for row in rows] == [
        ("shop", "1", "1"),
        ("blog", "0", "1"),
        ("docs", "0", "0"),
        ("lost",),
    ]
    assert all(row[4].startswith("Flakiness is") for row in rows[:3])
    expect(page.locator("#broken bdi")).to_have_text(["cart::sum"])
    expect(page.locator("#costliest bdi")).to_have_text(["feed::order", "cart::coupon"])
    page.get_by_role("link", name="feed::order").click()
    expect(page.get_by_role("dialog", name="feed::order")).to_be_visible()
    page.close()
