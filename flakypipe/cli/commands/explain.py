"""`flakypipe explain`"""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option


@click.command()
@click.argument("test_id")
@click.option("--variant", help="Only this variant. Default: all of them.")
@click.option("--last", type=click.IntRange(min=1), default=200, show_default=True, help="How many verdicts to show.")
@warehouse_option
@config_option
def command(test_id: str, variant: str | None, last: int, warehouse: str | None, config: Path | None) -> None:
    """Show the history of TEST_ID as a strip of marks, its status, and why."""
    from flakypipe.cli.explanation import explain
    from flakypipe.config import load_settings
    from flakypipe.core.identity import normalise
    from flakypipe.core.text import printable
    from flakypipe.history.record import read_records
    from flakypipe.warehouse import Warehouse

    settings = load_settings(config, warehouse=warehouse)
    snapshot = Warehouse(settings.warehouse).published()
    records = read_records(snapshot, normalise(test_id), variant and normalise(variant))
    click.echo("\n".join(map(printable, explain(records, snapshot.release, last))))
