import json
import shutil
from pathlib import Path

import pytest
from lxml import html

from flakypipe.config import Settings
from flakypipe.exports.report.page import write_report

QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Report:
    def __init__(self, file):
        self.file = file
        self.tree = html.fromstring(file.read_text(encoding="utf-8"))
        self.data = json.loads(self.tree.get_element_by_id("data").text)
        self.tests = {test["name"]: test for test in self.data["tests"]}

    def text(self, element_id):
        return " ".join(" ".join(self.tree.get_element_by_id(element_id).itertext()).split())

    def names(self, element_id):
        return [name.text for name in self.tree.get_element_by_id(element_id).iter("bdi")]


def report_of(warehouse, **settings):
    """Write the page into the warehouse and parse it, for a fixture that several tests share."""
    return Report(Path(write_report(Settings(warehouse=str(warehouse), **settings))))


@pytest.fixture
def report(cli, tmp_path):
    """Run `flakypipe report`, by default on the warehouse in tmp_path, and parse the page."""

    def run(*flags, warehouse=tmp_path):
        result = cli("report", "--warehouse", warehouse, "--out", tmp_path / "out", *flags)
        assert result.exit_code == 0, result.output
        assert result.stdout == f"{tmp_path / 'out' / 'index.html'}\n"
        return Report(tmp_path / "out" / "index.html")

    return run


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET_BROWSER)
        browser.new_context().new_page()  # This blank tab keeps a window open for `visit`.
        yield browser


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page logs anything, raises, shows an alert or requests anything else."""
    troubles, requests, opened, pages = [], [], set(), []

    def go(report, fragment="", own_clock=False):
        pages.append(page := (browser if own_clock else browser.contexts[0]).new_page())
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda trouble: troubles.append(str(trouble)))
        page.on("request", lambda request: requests.append(request.url))
        opened.add(report.file.as_uri())
        page.goto(report.file.as_uri() + fragment)
        return page

    yield go
    for page in pages:
        page.close()
    assert troubles == []
    assert {url.partition("#")[0] for url in requests} == opened
