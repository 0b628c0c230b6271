"""`flakypipe releases`"""

from datetime import UTC, date, datetime
from pathlib import Path

import click

from flakypipe.cli.options import as_of_option, config_option, format_option, warehouse_option
from flakypipe.cli.output import print_rows
from flakypipe.errors import FlakypipeError


@click.command()
@warehouse_option
@format_option
@click.option("--fail-if-stale", is_flag=True, help="Exit with 1 if the current release is stale; for alerts.")
@as_of_option
@config_option
def command(
    warehouse: str | None, output_format: str, fail_if_stale: bool, as_of: date | None, config: Path | None
) -> None:
    """List the kept releases, the current one first."""
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse

    settings = load_settings(config, warehouse=warehouse)
    house = Warehouse(settings.warehouse)
    current = house.published()
    rows = (
        {
            "release_id": release.release_id,
            "as_of": release.as_of,
            "created_at": release.created_at.replace(microsecond=0),
            "notices": " ".join(release.notices),
        }
        for release in house.releases()
    )
    print_rows(["release_id", "as_of", "created_at", "notices"], rows, output_format)
    if fail_if_stale and current.is_stale(as_of or datetime.now(UTC).date(), settings.stale_after_days):
        raise FlakypipeError(f"The tables are stale: they are as of {current.release.as_of}.")
