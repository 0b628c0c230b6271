"""Define `flakypipe report`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option
from flakypipe.cli.output import show_progress
from flakypipe.core.text import printable


@click.command()
@click.option("--warehouse", "warehouses", multiple=True, metavar="URI", help="Where the tables are. Repeatable.")
@click.option("--out", metavar="DIR", help="A folder or s3:// prefix. Default: report/ in the warehouse.")
@click.option("--title", "report_title", help="The page's heading.")
@click.option("--codeowners", metavar="FILE", help="A CODEOWNERS file, to show who owns each test.")
@click.option("--run-url", metavar="TEMPLATE", help="The address of a CI run, with {run_id} or {commit} in it.")
@click.option("--commit-url", metavar="TEMPLATE", help="The address of a commit, with {commit} in it.")
@config_option
def command(warehouses: tuple[str, ...], out: str | None, config: Path | None, **flags: str | None) -> None:
    """Write the HTML report as one file, index.html, and print where it is.

    With several warehouses, index.html covers them all, and links to the page of each.
    """
    from flakypipe.config import load_settings
    from flakypipe.exports.report.page import write_report, write_reports

    show_progress()
    settings = load_settings(config, warehouse=next(iter(warehouses), None), **flags)
    if not warehouses[1:]:
        click.echo(printable(write_report(settings, out)))
    elif out:
        click.echo(printable(write_reports(settings, warehouses, out)))
    else:
        raise click.UsageError("A report over several warehouses needs --out.")
