"""Declare the options that several commands share."""

from datetime import date, datetime
from pathlib import Path

import click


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
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Show Spark's own log.")
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json", "spreadsheet"], case_sensitive=False),
    default="table",
    show_default=True,
    help="csv and json are exact; spreadsheet is CSV in which text cannot become a formula or a number.",
)
