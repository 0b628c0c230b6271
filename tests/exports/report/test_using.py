"""Ways in which a page can mislead or get in the way, each tried by clicking what a person would click."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from flakypipe.exports.backtest.result import BACKTEST_KEY, Backtest
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import SUSPECTS
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.tables.published import MONTHLY_TRANSITIONS
from tests.support.github import serving
from tests.support.releases import AS_OF, END, publish_histories

pytestmark = pytest.mark.slow


def listed(page):
    return page.locator("#tests tbody bdi")


def tip_of(page, mark, **position):
    mark.scroll_into_view_if_needed()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    mark.hover(**position)
    return page.get_by_role("tooltip").inner_text()


def test_links_in_a_dialog_lead_on_and_close_closes(tmp_path, report, browser):
    publish_histories(tmp_path, {"a": "PPBB"})
    with serving(lambda _request: (200, {"Content-Type": "text/plain"}, b"CI")) as url, browser.new_page() as page:
        page.goto(report("--run-url", url + "/runs/{run_id}").file.as_uri())
        listed(page).click()
        page.get_by_role("list", name="Latest failure").get_by_role("link", name="run 2").click()
        page.wait_for_url(f"{url}/runs/run%202")
        page.go_back()
        page.get_by_role("button", name="Close").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        listed(page).click()
        page.get_by_role("heading", name="Latest failures").click()
        expect(page.get_by_role("dialog")).to_be_visible()
        page.mouse.click(2, 2)
        expect(page.get_by_role("dialog")).to_be_hidden()


def test_the_grid_starts_a_breakage_on_its_first_failed_commit(tmp_path, report, visit):
    histories = {"busy": "P" * 301 + "BBBB" + "P" * 295, "outside": "P" * 596 + "!OOO"}
    publish_histories(tmp_path, histories, hours_apart=1)
    page = visit(report())
    for name, commit in (("busy", "c301"), ("outside", "c597")):
        bar = page.locator("#grid .row", has_text=name).locator("path.breakage")
        assert f", {commit} and the next" in tip_of(page, bar, position={"x": 1.5, "y": 7})
        expect(page.locator(".breakage-row", has_text=f"First failed on {commit}")).to_be_visible()


def test_the_monthly_charts_count_flakes_that_passed_on_a_retry(tmp_path, report, visit):
    months = [
        {"month": month, "keep_succeed": 1000 - n, "keep_failed": 0, "transitions": n}
        for month, n in (("2026-02", 4), ("2026-03", 0))
    ]
    publish_histories(tmp_path, {"a": "PfPfP" + "~" * 5 + "P" * 25}, more={MONTHLY_TRANSITIONS: months})
    page = visit(report())
    assert [tip_of(page, bar) for bar in page.locator("#months [data-tip]").all()] == [
        *("2026-02, flake: 2", "2026-03, passed on a retry: 5")
    ]
    before, after = page.locator("#rates [data-tip*=flakes]").all()
    assert tip_of(page, after) == "2026-03, flakes: 5 in 1,000 steps, 5.00 per 1,000"
    assert after.bounding_box()["y"] < before.bounding_box()["y"]


def test_broken_now_counts_tests_that_still_fail_and_leads_with_the_largest_breakage(tmp_path, report, visit):
    histories = {(f"big {n}", system): "PP" + "B" * 12 for n in range(4) for system in ("linux", "macos")}
    histories |= {("big mended", "linux"): "PPBB" + "P" * 10, ("big deleted", "linux"): "PPBB"}
    histories |= {(f"small {n}", "linux"): "P" * n + "B" * (14 - n) for n in range(6, 13)}
    histories |= {(f"outside {n}", "linux"): "P" * 11 + "!OO" for n in range(2)}
    publish_histories(tmp_path, histories)
    page = visit(report())
    card = page.locator("#broke")
    expect(card).to_contain_text("13 tests are broken now 17 counting each variant")
    largest, outside, *_ = card.locator("li").all()
    expect(largest).to_contain_text("big 0 linux, macos With 3 other tests")
    told = "outside 0 linux With 1 other test · since Mar 29 From outside the repository Run run 12"
    expect(outside).to_have_text(told, use_inner_text=True)
    outside.get_by_role("link", name="since").click()
    expect(page.locator(".breakage-row.chosen")).to_be_in_viewport()
    expect(page.locator(".breakage-row.chosen")).not_to_contain_text("%")
    expect(page.locator(".breakage-row:visible")).to_have_count(5)
    page.get_by_role("button", name="Show 4 more").click()
    expect(page.locator(".breakage-row:visible")).to_have_count(9)
    card.get_by_role("link", name="1 broken test no longer run").click()
    expect(listed(page)).to_have_text(["big deleted"])


def test_the_selection_chart_tells_the_time_really_saved(tmp_path, report, visit):
    store = publish_histories(tmp_path, {"test": "PP"}).store
    assert "No backtest has run." in report().text("selection")
    rest = dict.fromkeys(("transition_recall", "safe_skips", "delay_hours", "apfd"))
    rest |= dict.fromkeys(("transitions_caught", "never_detected", "commits_over_budget"), 0)
    scores = [
        {"strategy": name, "budget": 0.25, "breaking_commits_caught": caught, **rest}
        | {
            each: {"value": value, "low": 0, "high": 1}
            for each, value in (("commit_recall", caught / 20), ("time_saved", saved))
        }
        for name, caught, saved in (("flakypipe", 19, 0.4), ("random", 8, 0.75))
    ]
    sizes = {"commits": 200, "breaking_commits": 20, "transitions": 40, "apfd_commits": 0}
    backtest = Backtest(
        release_id="r", as_of=AS_OF, breaks="judged", wanted_recall=0.9, recommended_budget=0.25, scores=scores, **sizes
    )
    store.write(BACKTEST_KEY, backtest.model_dump_json().encode())
    page = visit(report())
    expect(page.locator("#saving")).to_have_text(
        "A budget of 25% saved 40% of the test time, and caught 19 of 20 breaking commits."
    )
    ours, random = page.locator("#selection [data-tip]").all()
    assert tip_of(page, ours) == "flakypipe, budget 25%: saves 40% of the test time, catches 19 of 20 breaking commits"
    assert ours.bounding_box()["x"] > random.bounding_box()["x"] + 100


@pytest.fixture
def teams(tmp_path, report, monkeypatch):
    histories = {f"big/test_a.py::{n:02}": "PfPfPP" for n in range(30)} | {"big/test_a.py::broken": "PPPPBB"}
    histories |= {"small/test_b.py::flaky": "PP~PPP", "small/test_b.py::steady": "PPPPPP", "test_c::stray": "PPPPPP"}
    publish_histories(tmp_path, histories)
    (tmp_path / "CODEOWNERS").write_text("/big/ @big\n/small/ @small\n")
    monkeypatch.setenv("FLAKYPIPE_REPORT_MAX_TESTS", "20")
    return report("--codeowners", tmp_path / "CODEOWNERS")


def test_an_owners_view_counts_tests_that_are_not_listed(teams, visit):
    page = visit(teams)
    assert [row.inner_text().split("\t")[:4] for row in page.locator("#owners tbody tr").all()] == [
        ["@big", "31", "1", "30"],
        ["@small", "2", "0", "1"],
        ["(no owner)", "1", "0", "0"],
    ]
    page.locator("#owners").get_by_role("link", name="@big").click()
    expect(page.get_by_role("region", name="Summary for @big")).to_contain_text("Flaky 30 tests")
    expect(page.locator("#news")).to_be_hidden()
    expect(page.get_by_role("button", name="All 31")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("12 of 30 shown. This page has no room for 12 of them.")
    expect(page.locator(".breakage-row")).to_be_visible()
    page.get_by_label("Owner", exact=True).select_option("@small")
    expect(listed(page)).to_have_text(["small/test_b.py::flaky"])
    expect(page.locator("#grid bdi:visible")).to_have_text(["small/test_b.py::flaky"])
    expect(page.locator(".breakage-row")).to_be_hidden()


@pytest.mark.parametrize(
    ("fragment", "told"),
    [
        ("#test=small%2Ftest_b.py%3A%3Asteady", "This page does not list this test."),
        ("#test=0123456789ab", "This page does not list this test."),
        ("#breakage-gone", "This page does not list that breakage."),
        ("#owner=%40nobody", "No test on this page belongs to @nobody"),
    ],
)
def test_a_link_to_what_is_not_listed_says_so(teams, visit, fragment, told):
    expect(visit(teams, fragment).get_by_text(told)).to_be_visible()


def test_filters_are_in_the_address_and_hold_after_back_and_reload(teams, visit):
    page = visit(teams)
    page.get_by_label("Owner", exact=True).select_option("@big")
    page.get_by_role("button", name="All").click()
    page.get_by_role("button", name="Test", exact=True).click()
    page.get_by_role("searchbox").press_sequentially("bro")
    page.get_by_role("link", name="Trends").click()
    assert page.url.partition("#")[2] == "owner=%40big&show=all&sort=name&q=bro&at=trends"
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back()), page.go_back):
        leave()
        expect(page.get_by_role("searchbox")).to_have_value("bro")
        expect(listed(page)).to_have_text(["big/test_a.py::broken"])
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(listed(page)).to_have_count(12)


# Every visible element that holds text of its own and is cut off, or reaches past the screen.
CUT_OFF = """() => [...document.querySelectorAll("body *:not(svg *, .opening, option, select)")].filter((each) => {
  const box = each.getBoundingClientRect();
  return box.width && (box.right > innerWidth + 1 || (each.clientWidth && each.scrollWidth > each.clientWidth + 1));
}).filter((each) => !each.closest(".axis")).map((each) => each.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("width", [360, 900, 1360])
def test_nothing_is_cut_and_the_page_fits_the_screen(tmp_path, report, visit, width):
    names = [f"{'long_' * 40}{middle}{'_name' * 40}" for middle in "ab"]
    variants = [f"{'platform-' * 9}{middle}{'-x' * 20}" for middle in "12"]
    commit, message = "release-2026-03-29-candidate-17", "AssertionError\n" + "frame\n" * 30 + "the last line"
    histories = {(name, variant): "PfPBB" for name in names for variant in variants}
    more = {SUSPECTS: [{"breakage_id": "b3", "commit": commit, "blame": 0.5}]}
    publish_histories(tmp_path, histories, message=message, more=more)
    (tmp_path / "CODEOWNERS").write_text("* @an-organisation/with-a-team-of-a-long-name\n")
    page = visit(report("--codeowners", tmp_path / "CODEOWNERS"))
    page.set_viewport_size({"width": width, "height": 800})
    expect(listed(page)).to_have_text(names)
    expect(page.locator("#breakages")).to_contain_text(commit)
    assert page.evaluate(CUT_OFF) == []
    listed(page).first.click()
    expect(page.locator(".variant b")).to_have_text(variants)
    assert page.locator("#test-events samp").first.inner_text() == message
    assert page.evaluate(CUT_OFF) == []


def test_a_breakage_and_a_test_tell_what_happened_and_what_people_decided(tmp_path, report, visit):
    mute = {"kind": "muted", "test_id": "a", "reason": "It hangs.", "marked_at": END - timedelta(days=1)}
    more = {
        COMMIT_TITLES: [{"commit": "c2", "title": "Round taxes (!4)", "pull_request": 4}],
        MARKS: [mute | {"expires_at": END + timedelta(days=2)}],
    }
    publish_histories(tmp_path, {"a": "PPBB"}, message="assert 3 == 4", more=more)
    page = visit(report("--commit-url", "https://git.invalid/a/-/commit/{commit}"))
    breakage = page.locator(".breakage-row")
    expect(breakage.locator("samp")).to_have_text("assert 3 == 4")
    expect(breakage).to_contain_text("Failing runs: run 2 run 3")
    expect(breakage.get_by_role("link", name="Round taxes")).to_have_attribute(
        "href", "https://git.invalid/a/-/merge_requests/4"
    )
    expect(page.locator("#tests .status-cell")).to_have_text("broken muted")
    page.locator("#marks bdi").click()
    expect(page.get_by_role("dialog")).to_contain_text("Muted until 2026-04-02 00:00: It hangs.")
