"""Define `flakypipe dataset`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option
from flakypipe.cli.output import show_progress


@click.command()
@warehouse_option
@click.option("--out", metavar="URI", help="A folder or s3:// prefix. Default: private/datasets in the warehouse.")
@click.option(
    "--profile",
    type=click.Choice(["shareable", "internal"], case_sensitive=False),
    help="shareable, the default, has pseudonyms and coarse figures; internal has real ids and no author field.",
)
@click.option("--keep-versions", type=int, help="How many versions to keep in the folder, the new one included.")
@config_option
def command(
    warehouse: str | None, out: str | None, profile: str | None, keep_versions: int | None, config: Path | None
) -> None:
    """Export a data set for machine learning.

    Each export is a new version, in a folder whose address is printed. Its README.md describes the fields.
    """
    from flakypipe.config import load_settings
    from flakypipe.exports.dataset.publishing import export_dataset

    settings = load_settings(
        config, warehouse=warehouse, dataset_out=out, dataset_profile=profile, dataset_keep_versions=keep_versions
    )
    show_progress()
    click.echo(export_dataset(settings))
