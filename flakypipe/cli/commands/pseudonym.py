"""`flakypipe pseudonym`"""

from pathlib import Path

import click

from flakypipe.cli.options import config_option
from flakypipe.errors import ConfigError


@click.command()
@click.argument("authors", nargs=-1, required=True)
@config_option
def command(authors: tuple[str, ...], config: Path | None) -> None:
    """Print the pseudonym of each of AUTHORS, for the settings erased_authors and dataset_bots.

    Give each as the commits do: usually the bare address.
    """
    from flakypipe.config import load_settings

    anonymizer = load_settings(config).anonymizer
    if anonymizer is None:
        raise ConfigError("Set FLAKYPIPE_ANONYMIZATION_KEY to the key that the pipeline runs with.")
    for author in authors:
        click.echo(anonymizer.pseudonym(author))
