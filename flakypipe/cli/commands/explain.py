"""Define `flakypipe explain`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, text_or_json_option, warehouse_option
from flakypipe.cli.output import print_json


@click.command()
@click.argument("test_id")
@click.option("--variant", help="Only this variant. Default: all of them.")
@click.option("--last", type=click.IntRange(min=1), default=200, show_default=True, help="How many verdicts to show.")
@text_or_json_option
@warehouse_option
@config_option
def command(
    test_id: str, variant: str | None, last: int, output_format: str, warehouse: str | None, config: Path | None
) -> None:
    """Show the history of TEST_ID as a strip of letters, its status, and what happened.

    TEST_ID may be as the runner prints it, such as tests/test_cart.py::test_totals or CartTest#adds.
    """
    from flakypipe.cli.explanation import as_json, explain
    from flakypipe.config import load_settings
    from flakypipe.core.identity import normalise
    from flakypipe.core.text import printable
    from flakypipe.history.record import find_test, read_records
    from flakypipe.history.timeline import Timeline
    from flakypipe.warehouse import Warehouse

    settings = load_settings(config, warehouse=warehouse)
    timeline = Timeline.of(Warehouse(settings.warehouse).published())
    records = read_records(timeline, find_test(timeline, test_id, settings.aliases), variant and normalise(variant))
    if output_format == "json":
        print_json(as_json(timeline, records, settings, last))
    else:
        click.echo("\n".join(map(printable, explain(timeline, records, settings, last))))
