"""Render and write the page: one file, with its styles, script and charts inside."""

import base64
import hashlib
import logging
import operator
import re
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from urllib.parse import quote

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from markupsafe import Markup

from flakypipe.config import Settings
from flakypipe.core.hashes import short
from flakypipe.core.text import counted, counted_tests, duration, named
from flakypipe.errors import StorageError
from flakypipe.exports.report import charts, formatting, trends
from flakypipe.exports.report.breakages import SUSPECTS_SHOWN
from flakypipe.exports.report.content import PageContent, gather
from flakypipe.exports.report.grid import grid_bands
from flakypipe.exports.report.histories import EVENTS_SHOWN, Cell
from flakypipe.exports.report.listing import UNOWNED
from flakypipe.history.formatting import format_mark
from flakypipe.storage import open_store
from flakypipe.tables.declaration import Row
from flakypipe.warehouse import Warehouse

log = logging.getLogger("flakypipe")

MOST_BYTES = 5_000_000
_PAGE = "index.html"
# A file without this text is someone else's, and is not overwritten.
_OURS = b"Made by flakypipe from release"


def write_report(settings: Settings, out: str | None = None) -> str:
    """Write the page to the folder or prefix `out`, by default in the warehouse, and return the page's address."""
    warehouse = Warehouse(settings.warehouse)
    store = open_store(out or warehouse.store.uri_of("report"))
    store.write_over_own(_PAGE, _render_within_limit(gather(warehouse.published(), settings), settings), _OURS)
    return store.uri_of(_PAGE)


def write_reports(settings: Settings, warehouses: Sequence[str], out: str) -> str:
    """Write each warehouse's page in its own folder, and an overview page. An unreadable warehouse is skipped."""
    store, repositories = open_store(out), list[Row]()
    for name, uri in _by_name(warehouses).items():
        own = settings.model_copy(update={"report_title": name})
        try:
            content = gather(Warehouse(uri).published(), own)
        except (StorageError, pa.ArrowException, OSError) as error:
            log.warning("Warning: %s is left out. %s", name, error)
            repositories.append({"name": name, "content": None})
            continue
        store.write_over_own(f"{name}/{_PAGE}", _render_within_limit(content, own), _OURS)
        repositories.append({"name": name, "content": content})
    if not (read := [each for each in repositories if each["content"]]):
        raise StorageError("None of the warehouses can be read.")
    flaky = [
        test | {"repository": each["name"]} for each in read for test in each["content"].listing.tests if test["flaky"]
    ]
    flaky.sort(key=lambda test: (-test["red_runs"], -test["rerun_s"], -test["episodes"]))
    release = max((each["content"].release for each in read), key=lambda it: it.as_of)
    template = _environment().get_template("overview.html")
    page = template.render(repositories=repositories, flaky=flaky, settings=settings, release=release)
    store.write_over_own(_PAGE, page.encode(), _OURS)
    return store.uri_of(_PAGE)


def _by_name(warehouses: Sequence[str]) -> dict[str, str]:
    """Name each warehouse by the last part of its address that differs among the warehouses."""
    paths = {tuple(re.findall(r"[^/\\]+", Warehouse(uri).store.uri))[::-1]: uri for uri in warehouses}
    parts = next((level for level in zip(*paths, strict=False) if len(set(level)) > 1), [path[0] for path in paths])
    names = [re.sub(r"[^\w-]+", "-", part) for part in parts]
    return {
        name if names.count(name) == 1 else f"{name}-{number}": uri
        for number, (name, uri) in enumerate(zip(names, paths.values(), strict=True), 1)
    }


def _render_within_limit(content: PageContent, settings: Settings) -> bytes:
    tests = content.listing.tests
    while len(page := _render(content, settings, tests)) >= MOST_BYTES and tests:
        tests = tests[: int(len(tests) * 0.9 * MOST_BYTES / len(page))]
    return page


def _render(content: PageContent, settings: Settings, listed: list[Row]) -> bytes:
    tests: list[Row] = [
        test | {"number": number} for number, test in enumerate(sorted(listed, key=lambda test: test["by_cost"]))
    ]
    as_of, listing = content.release.as_of, content.listing
    # Many failures share a message, so each is written once.
    messages = {
        text: n for n, text in enumerate({each["message"]: 0 for t in tests for each in t["details"]["events"]})
    }
    data = {
        "cells": list(Cell.__members__),
        "columns": [
            (formatting.shown(short(column["commit"])), formatting.day(column["time"], as_of), column["commits"])
            for column in content.period.columns
        ],
        "tests": [
            details | {"events": [event | {"message": messages[event["message"]]} for event in details["events"]]}
            for details in (test["details"] for test in tests)
        ],
        "messages": list(messages),
        "totals": {
            "": listing.counts.tests,
            **{formatting.shown(name): each.tests for name, each in listing.owners.items()},
        },
    }
    template = _environment().get_template("page.html")
    page = template.render(
        **vars(content),
        settings=settings,
        tests=tests,
        listed={test["test_id"]: test for test in tests},
        bands=grid_bands(tests, content.breakages.in_grid),
        bands_of={
            owner: grid_bands([test for test in tests if owner in test["owners"]], content.breakages.shown)
            for owner in listing.owners
        },
        script_data=data,
    )
    return page.encode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(
        shown=formatting.shown,
        masked=formatting.masked,
        number=formatting.number,
        percent=formatting.percent,
        duration=duration,
        day=pass_context(lambda page, time, **given: formatting.day(time, given.get("as_of", page["release"].as_of))),
        counted=counted,
        short=short,
        named=named,
        quoted=partial(quote, safe=""),
    )
    environment.tests["contains"] = operator.contains
    styles, script = (_asset(name) for name in ("report.css", "report.js"))
    environment.globals.update(
        counted_tests=counted_tests,
        unowned=UNOWNED,
        trends=trends,
        format_mark=format_mark,
        suspects_shown=SUSPECTS_SHOWN,
        colours=charts.CAUSE_COLOURS,
        events_shown=EVENTS_SHOWN,
        styles=styles,
        script=script,
        # The page's content security policy lets only the script with this hash run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return environment


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))
