"""`flakypipe recover`"""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option
from flakypipe.cli.output import notice


@click.command()
@click.argument("release_id", required=False)
@warehouse_option
@config_option
def command(release_id: str | None, warehouse: str | None, config: Path | None) -> None:
    """Restore a lost, damaged or outdated release.json.

    It takes the newest record under releases/, or that of RELEASE_ID.
    """
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse
    from flakypipe.warehouse.delta import mirror
    from flakypipe.warehouse.rollback import recover

    house = Warehouse(load_settings(config, warehouse=warehouse).warehouse)
    if release := recover(house, release_id):
        mirror(house.published())
        notice(f"Restored release {release.release_id}, as of {release.as_of}.")
    else:
        notice("The release record is sound, so nothing was changed. `flakypipe rollback` goes back a release.")
