"""`flakypipe report`"""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option


@click.command()
@warehouse_option
@click.option("--out", metavar="DIR", help="A folder or s3:// prefix. Default: report/ in the warehouse.")
@click.option("--title", "report_title", help="The page's heading.")
@click.option("--codeowners", metavar="FILE", help="A CODEOWNERS file, to show who owns each test.")
@click.option("--run-url", metavar="TEMPLATE", help="The address of a CI run, with {run_id} or {commit} in it.")
@click.option("--commit-url", metavar="TEMPLATE", help="The address of a commit, with {commit} in it.")
@config_option
def command(out: str | None, config: Path | None, **flags: str | None) -> None:
    """Write the HTML report as one file, index.html, and print where it is."""
    from flakypipe.cli.output import show_progress
    from flakypipe.config import load_settings
    from flakypipe.core.text import printable
    from flakypipe.exports.report.page import write_report

    show_progress(verbose=False)
    click.echo(printable(write_report(load_settings(config, **flags), out)))
