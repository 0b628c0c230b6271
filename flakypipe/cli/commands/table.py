"""Define `flakypipe table`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, format_option, warehouse_option
from flakypipe.cli.output import print_rows


@click.command()
@click.argument("name", required=False)
@warehouse_option
@format_option
@config_option
def command(name: str | None, warehouse: str | None, output_format: str, config: Path | None) -> None:
    """Print the published table NAME, or list the tables."""
    from flakypipe import read_table
    from flakypipe.config import load_settings
    from flakypipe.tables.catalog import PUBLISHED
    from flakypipe.warehouse import Warehouse

    warehouse = load_settings(config, warehouse=warehouse).warehouse
    if name is None:
        snapshot = Warehouse(warehouse).published()
        listed = (
            {"table": each.name, "rows": snapshot.count(each), "one row per": each.grain} for each in PUBLISHED.values()
        )
        print_rows(["table", "rows", "one row per"], listed, output_format)
        return
    table = read_table(name, warehouse or "")
    rows = (row for batch in table.to_batches(max_chunksize=10_000) for row in batch.to_pylist())
    print_rows(table.column_names, rows, output_format)
