"""Write the HTML report of the published release. It needs no Spark."""

from flakypipe.config import Settings
from flakypipe.report.page import render_report
from flakypipe.storage import open_store
from flakypipe.warehouse import Warehouse

REPORT_FOLDER = "report"
PAGE = "index.html"


def write_report(settings: Settings, out: str | None = None) -> str:
    """Into the folder or prefix `out`; by default the warehouse's own. Returns where the page is."""
    warehouse = Warehouse(settings.warehouse)
    store = open_store(out or warehouse.store.uri_of(REPORT_FOLDER))
    store.write(PAGE, render_report(warehouse.published(), settings))
    return store.uri_of(PAGE)
