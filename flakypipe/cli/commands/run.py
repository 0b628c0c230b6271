"""`flakypipe run`"""

from datetime import date
from pathlib import Path

import click

from flakypipe.cli.options import as_of_option, config_option, verbose_option, warehouse_option
from flakypipe.cli.output import notice, show_progress
from flakypipe.errors import OlderThanRelease


@click.command()
@click.argument("source")
@warehouse_option
@as_of_option
@click.option("--rebuild", is_flag=True, help="Compute everything again from the stored results, and mend damage.")
@click.option("--accept-loss", is_flag=True, help="With --rebuild: go on without rows that cannot be restored.")
@click.option("--same-repository", is_flag=True, help="Take a new source that looks like another repository's.")
@config_option
@verbose_option
def command(source: str, warehouse: str | None, as_of: date | None, config: Path | None, **flags: bool) -> None:
    """Read what is new in SOURCE and publish the tables.

    SOURCE is a folder or an s3:// prefix. Without --as-of, the day is that of the newest result.
    """
    from flakypipe.cli.summary import print_summary
    from flakypipe.config import load_settings
    from flakypipe.pipeline.night import run_night

    settings = load_settings(config, warehouse=warehouse)
    show_progress(flags["verbose"])
    try:
        print_summary(run_night(source, settings, as_of, **flags))
    except OlderThanRelease as reason:
        notice(str(reason))
