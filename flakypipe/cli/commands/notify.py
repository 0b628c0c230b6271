"""Define `flakypipe notify`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, text_or_json_option, warehouse_option
from flakypipe.cli.output import notice, print_json, show_progress
from flakypipe.core.text import counted
from flakypipe.errors import ConfigError


@click.command()
@warehouse_option
@click.option(
    "--to", multiple=True, metavar="APPRISE_URL...", help="Where events go that notify_owners does not route."
)
@click.argument("more", nargs=-1, metavar="")
@click.option("--dry-run", is_flag=True, help="Show the messages, and send nothing.")
@click.option("--strict", is_flag=True, help="Fail when a message cannot be delivered. Default: warn.")
@text_or_json_option
@config_option
def command(
    warehouse: str | None,
    to: tuple[str, ...],
    more: tuple[str, ...],
    dry_run: bool,
    strict: bool,
    output_format: str,
    config: Path | None,
) -> None:
    """Send each event once, to the owners of its tests. A first run sends only the last week's."""
    from flakypipe.config import load_settings
    from flakypipe.exports.notify import notify

    show_progress()
    settings = load_settings(config, warehouse=warehouse, notify_to=[*to, *more] or None)
    if not settings.notify_to and not settings.notify_owners:
        raise ConfigError("Say where to send events with --to, or with the setting notify_to or notify_owners.")
    tally = notify(settings, dry_run)
    if output_format == "json":
        print_json(vars(tally))
    if not dry_run:
        notice(f"Sent {counted(tally.sent, 'event')}.")
    if strict and tally.unsent:
        raise click.ClickException(f"{counted(tally.unsent, 'event')} could not be delivered.")
