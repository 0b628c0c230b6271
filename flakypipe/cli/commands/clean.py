"""`flakypipe clean`"""

from datetime import timedelta
from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option
from flakypipe.cli.output import notice
from flakypipe.core.text import counted


@click.command()
@warehouse_option
@click.option("--keep-releases", type=int, help="How many releases to keep, the current one included.")
@click.option("--now", is_flag=True, help="Do not wait out the grace period. Use only while no run is going.")
@config_option
def command(warehouse: str | None, keep_releases: int | None, now: bool, config: Path | None) -> None:
    """Delete old releases and the files only they need.

    Every run does this too, after it publishes.
    """
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse
    from flakypipe.warehouse.delta import mirror
    from flakypipe.warehouse.retention import clean

    settings = load_settings(config, warehouse=warehouse, keep_releases=keep_releases, grace_hours=0 if now else None)
    house = Warehouse(settings.warehouse)
    mirror(house.to_build_on() or house.published())
    deleted = clean(house, settings.keep_releases, timedelta(hours=settings.grace_hours))
    notice(f"Deleted {counted(len(deleted), 'file')}, {sum(entry.size for entry in deleted) / 1e6:,.1f} MB.")
