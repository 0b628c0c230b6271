"""The page in headless Chromium. Each test also shows that it logs nothing and requests nothing: see `visit`."""

from datetime import timedelta
from urllib.parse import quote

from playwright.sync_api import expect

from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import EXTENSION_ATTRIBUTION, PROJECT_STATUS
from flakypipe.tables.published import REJECTED_INPUTS
from tests.support.releases import AS_OF, END, publish_histories

HISTORIES = {
    "cart/totals.py::sum": "PfPfPfPPPP",
    "cart/coupons.py::expiry": "P~P~P~P~fP",
    "pay/card.py::refund": "PfPPPfPPPP",
    "pay/card.py::charge": "PPPPPPPBBB",
    "pay/card.py::steady": "PPPPPPPPPP",
}
MARKUP = "</script><b id=injected>{{ 7*7 }}</b> \"quoted\" & <!-- 'more'"


def listed(page):
    return page.locator("#tests tbody bdi")


def test_searching_sorting_and_opening_a_test(tmp_path, report, visit):
    publish_histories(tmp_path, HISTORIES)
    page = visit(
        report("--run-url", "https://ci.invalid/runs/{run_id}", "--commit-url", "https://git.invalid/{commit}")
    )
    expect(listed(page)).to_have_text(["cart/totals.py::sum", "pay/card.py::refund", "cart/coupons.py::expiry"])

    page.get_by_role("button", name="Flake rate").click()
    expect(listed(page)).to_have_text(["cart/coupons.py::expiry", "cart/totals.py::sum", "pay/card.py::refund"])
    page.get_by_role("button", name="Flake rate").click()
    expect(listed(page)).to_have_text(["pay/card.py::refund", "cart/totals.py::sum", "cart/coupons.py::expiry"])

    page.get_by_role("button", name="Test", exact=True).click()
    page.get_by_role("searchbox").fill("CARD pay")
    expect(listed(page)).to_have_text(["pay/card.py::charge", "pay/card.py::refund", "pay/card.py::steady"])

    listed(page).nth(1).click()
    dialog = page.get_by_role("dialog", name="pay/card.py::refund")
    expect(dialog).to_contain_text("2 runs turned red")
    expect(dialog.locator(".variant path.flake")).to_have_attribute("d", "M1 3h1v6h-1zM5 3h1v6h-1z")
    newest = dialog.locator("#test-events li").first
    expect(newest).to_contain_text("Mar 26, 2026 flake Judged flake.It went wrong")
    assert [link.get_attribute("href") for link in newest.get_by_role("link").all()] == [
        "https://git.invalid/c5",
        "https://ci.invalid/runs/run%205",
        "https://git.invalid/c6",
    ]

    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    page.wait_for_url(lambda url: "test=" not in url)
    listed(page).nth(1).click()
    expect(dialog).to_be_visible()
    page.go_back()
    expect(dialog).to_be_hidden()
    page.get_by_role("searchbox").fill("no such test")
    expect(page.get_by_role("status")).to_have_text("No listed test matches.")


def test_filtering_by_status_and_owner_and_showing_more(tmp_path, report, visit):
    held = {"test_id": "pay/card.py::refund", "variant": "", "since": AS_OF, "reason": "It flaked twice."}
    steady = {f"other/file.py::{number}": "P" * 10 for number in range(20)}
    publish_histories(tmp_path, HISTORIES | steady, more={QUARANTINE: [held]})
    (tmp_path / "CODEOWNERS").write_text("/cart/ @shop/cart\n/pay/ @shop/pay\n")
    page = visit(report("--codeowners", tmp_path / "CODEOWNERS"))

    page.get_by_label("Owner", exact=True).select_option("@shop/cart")
    expect(listed(page)).to_have_text(["cart/totals.py::sum", "cart/coupons.py::expiry"])
    page.get_by_label("Owner", exact=True).select_option("")
    page.get_by_role("button", name="Quarantined").click()
    expect(listed(page)).to_have_text(["pay/card.py::refund"])
    page.get_by_role("button", name="All 25").click()
    expect(page.get_by_role("status")).to_have_text("12 of 25 shown.")
    page.get_by_role("button", name="Show more").click()
    expect(listed(page)).to_have_count(25)


def test_a_link_to_a_test_still_opens_it_on_a_later_page(tmp_path, report, visit):
    publish_histories(tmp_path, HISTORIES)
    anchor = quote("pay/card.py::charge", safe="")
    publish_histories(tmp_path, {"a new flake": "PfPfPfPfPf", **HISTORIES})
    expect(visit(report(), f"#test={anchor}").get_by_role("dialog", name="pay/card.py::charge")).to_be_visible()


def test_markup_in_users_text_stays_text(tmp_path, report, visit):
    more = {
        REJECTED_INPUTS: [{"path": MARKUP, "reason": MARKUP}],
        CHANGES: [{"commit": "c2", "path": MARKUP}],
        EXTENSION_ATTRIBUTION: [{"month": "2026-03", "extension": "<b id=injected>", "commits": 3, "blame": 1.0}],
        PROJECT_STATUS: [
            {
                "project": "<b id=injected>",
                "state": "red",
                "p_green": 0,
                "tests": 1,
                "tests_not_run": 0,
                "reason": MARKUP,
            }
        ],
    }
    publish_histories(tmp_path, {MARKUP: "PPBB"}, message=MARKUP, more=more)
    page = visit(report("--title", MARKUP))
    listed(page).click()

    for place in ("h1", "#broke bdi", "#grid bdi", "#breakages samp", ".files", "#test-name", "#test-events samp"):
        expect(page.locator(place)).to_have_text(MARKUP)
    for place in ("#quality", "#projects"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("#extensions svg")).to_contain_text("<b id=injected> (3)")
    expect(page.locator("#injected")).to_have_count(0)


def test_the_page_tells_by_the_readers_clock_that_it_is_stale(tmp_path, report, visit):
    publish_histories(tmp_path, HISTORIES)
    page = visit(report(), own_clock=True)
    for days_after, notice in ((3, None), (4, "These results are 4 days old.")):
        page.clock.set_fixed_time(END + timedelta(days=days_after, hours=-1))
        page.reload()
        assert (page.inner_text("#stale") if page.is_visible("#stale") else None) == notice


def test_an_empty_history_says_what_to_do(tmp_path, report, visit):
    publish_histories(tmp_path, {})
    page = visit(report())
    expect(page.get_by_role("heading", level=2)).to_have_text(["No test results in the last 30 days", "Data quality"])
    expect(page.locator("main")).to_contain_text("flakypipe upload")
