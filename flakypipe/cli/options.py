"""Declare the options that several commands share."""

from collections.abc import Callable
from datetime import date, datetime
from functools import reduce
from pathlib import Path

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def combined(*options: Decorator) -> Decorator:
    """Return one decorator that adds the options in this order."""
    return lambda function: reduce(lambda decorated, option: option(decorated), reversed(options), function)


def _day(_context: click.Context, _parameter: click.Parameter, value: datetime | None) -> date | None:
    return value.date() if value else None


text_or_json_option = click.option(
    "--format", "output_format", type=click.Choice(["text", "json"], case_sensitive=False), default="text"
)
config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="FLAKYPIPE_CONFIG",
    help="Settings file. Default: flakypipe.toml, if there is one.",
)
warehouse_option = click.option("--warehouse", metavar="URI", help="The folder or s3:// prefix that holds the tables.")
as_of_option = click.option(
    "--as-of", type=click.DateTime(["%Y-%m-%d"]), callback=_day, metavar="DATE", help="The day to answer for, in UTC."
)
to_option = click.option("--to", metavar="SOURCE", help="The folder or s3:// prefix that the nightly run reads.")
strict_option = click.option("--strict", is_flag=True, help="Fail when the source cannot be written. Default: warn.")
reports_option = click.option(
    "--reports", multiple=True, required=True, metavar="PATH", help="Where the command writes reports. Repeatable."
)
rerun_command_option = click.option(
    "--rerun-command", metavar="TEMPLATE", help="For another runner, how to run some tests: 'run {id}'."
)
variant_option = click.option(
    "--variant", default="", envvar="FLAKYPIPE_VARIANT", help="The platform or configuration."
)
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Show Spark's own log.")
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json", "spreadsheet"], case_sensitive=False),
    default="table",
    show_default=True,
    help="csv and json are exact; spreadsheet is CSV in which text cannot become a formula or a number.",
)
