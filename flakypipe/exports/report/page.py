"""Render and write the page: one file, with its styles, script and charts inside. It needs no Spark."""

import base64
import hashlib
from functools import partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.exports.report import charts, trends, wording
from flakypipe.exports.report.content import PageContent, gather
from flakypipe.exports.report.grid import grid_bands
from flakypipe.exports.report.histories import EVENTS_SHOWN, Mark
from flakypipe.exports.report.scan import Row, key_of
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
    tests = [test | {"number": number} for number, test in enumerate(sorted(listed, key=_by_cost))]
    columns = [
        (wording.shown(column["commit"][:12]), wording.day(column["time"], content.release.as_of), column["commits"])
        for column in content.period.columns
    ]
    page = environment.get_template("page.html").render(
        **vars(content),
        tests=tests,
        listed={test["key"]: test for test in tests},
        bands=grid_bands(tests),
        script_data={"marks": list(Mark.__members__), "columns": columns, "tests": [t["details"] for t in tests]},
    )
    return page.encode()


def _by_cost(test: Row) -> tuple[object, ...]:
    costs = (-(test[name] or 0) for name in ("red_runs", "rerun_s", "flakes", "transitions"))
    return test["status"] == "healthy", *costs, test["key"]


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
        key=key_of,
    )
    styles, script = (_asset(name) for name in ("report.css", "report.js"))
    environment.globals.update(
        settings=settings,
        address=wording.address,
        trends=trends,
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
    store.write(PAGE, render_report(warehouse.published(), settings))
    return store.uri_of(PAGE)
