"""Render and write the page: one file, with its styles, script and charts inside. It needs no Spark."""

import base64
import hashlib
from functools import partial
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from flakypipe.config import Settings
from flakypipe.core.hashes import short
from flakypipe.core.text import counted, counted_tests, named
from flakypipe.exports.report import charts, trends, wording
from flakypipe.exports.report.breakages import SUSPECTS_SHOWN
from flakypipe.exports.report.content import PageContent, gather
from flakypipe.exports.report.grid import grid_bands
from flakypipe.exports.report.histories import EVENTS_SHOWN, Mark
from flakypipe.exports.report.listing import UNOWNED
from flakypipe.exports.report.scan import Row
from flakypipe.history.formatting import told_mark
from flakypipe.storage import open_store
from flakypipe.warehouse import Snapshot, Warehouse

MOST_BYTES = 5_000_000


def render_report(snapshot: Snapshot, settings: Settings) -> bytes:
    content = gather(snapshot, settings)
    environment, tests = _environment(content, settings), content.listing.tests
    while len(page := _render(environment, content, tests)) >= MOST_BYTES and tests:
        tests = tests[: int(len(tests) * 0.9 * MOST_BYTES / len(page))]
    return page


def _render(environment: Environment, content: PageContent, listed: list[Row]) -> bytes:
    tests: list[Row] = [
        test | {"number": number} for number, test in enumerate(sorted(listed, key=lambda test: test["by_cost"]))
    ]
    as_of, listing = content.release.as_of, content.listing
    # Many failures share a message, so each is written once.
    messages = {
        text: n for n, text in enumerate({each["message"]: 0 for t in tests for each in t["details"]["events"]})
    }
    data = {
        "marks": list(Mark.__members__),
        "columns": [
            (wording.shown(short(column["commit"])), wording.day(column["time"], as_of), column["commits"])
            for column in content.period.columns
        ],
        "tests": [
            details | {"events": [event | {"message": messages[event["message"]]} for event in details["events"]]}
            for details in (test["details"] for test in tests)
        ],
        "messages": list(messages),
        "totals": {
            "": listing.counts.tests,
            **{wording.shown(name): each.tests for name, each in listing.owners.items()},
        },
    }
    page = environment.get_template("page.html").render(
        **vars(content),
        tests=tests,
        listed={test["test_id"]: test for test in tests},
        bands=grid_bands(tests),
        script_data=data,
    )
    return page.encode()


def _environment(content: PageContent, settings: Settings) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(
        shown=wording.shown,
        masked=wording.masked,
        number=wording.number,
        percent=wording.percent,
        duration=wording.duration,
        day=partial(wording.day, as_of=content.release.as_of),
        counted=counted,
        short=short,
        named=named,
        quoted=partial(quote, safe=""),
    )
    styles, script = (_asset(name) for name in ("report.css", "report.js"))
    environment.globals.update(
        settings=settings,
        counted_tests=counted_tests,
        unowned=UNOWNED,
        trends=trends,
        told_mark=told_mark,
        suspects_shown=SUSPECTS_SHOWN,
        colours=charts.CAUSE_COLOURS,
        events_shown=EVENTS_SHOWN,
        styles=styles,
        script=script,
        # The page's policy lets this script run and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return environment


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


REPORT_FOLDER = "report"
PAGE = "index.html"


def write_report(settings: Settings, out: str | None = None) -> str:
    """Into the folder or prefix `out`; by default the warehouse's own. Returns where the page is."""
    warehouse = Warehouse(settings.warehouse)
    store = open_store(out or warehouse.store.uri_of(REPORT_FOLDER))
    store.write_over_own(PAGE, render_report(warehouse.published(), settings), b"Made by flakypipe from release")
    return store.uri_of(PAGE)
