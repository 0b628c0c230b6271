"""Define `flakypipe ablate`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, format_option, warehouse_option
from flakypipe.cli.output import print_rows


@click.command()
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV file of failing verdicts: test_id, variant, commit and cause. Default: what the history's reruns show.",
)
@warehouse_option
@format_option
@config_option
def command(labels: Path | None, warehouse: str | None, output_format: str, config: Path | None) -> None:
    """Score the judge with each kind of evidence, and each special case, turned off."""
    from flakypipe.config import load_settings
    from flakypipe.exports.ablation import ablation, read_labels
    from flakypipe.warehouse import Warehouse

    settings = load_settings(config, warehouse=warehouse)
    rows = ablation(Warehouse(settings.warehouse).published(), settings, read_labels(labels) if labels else None)
    print_rows(list(rows[0]), rows, output_format)
