"""`flakypipe rollback`"""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option
from flakypipe.cli.output import notice


@click.command()
@click.argument("release_id")
@warehouse_option
@config_option
def command(release_id: str, warehouse: str | None, config: Path | None) -> None:
    """Publish the tables of an earlier release again.

    Results read since then stay stored, and count again from the next run.
    """
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse
    from flakypipe.warehouse.delta import mirror
    from flakypipe.warehouse.rollback import roll_back

    house = Warehouse(load_settings(config, warehouse=warehouse).warehouse)
    release = roll_back(house, release_id)
    mirror(house.published())
    notice(f"Published the tables of {release_id}, as of {release.as_of}, as release {release.release_id}.")
