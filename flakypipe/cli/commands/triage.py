"""Define `flakypipe triage`."""

import os
from datetime import UTC, date, datetime
from pathlib import Path

import click

from flakypipe.cli.options import as_of_option, config_option, warehouse_option
from flakypipe.cli.output import notice

changed_option = click.option(
    "--changed", multiple=True, metavar="PATH", help="A changed path, beside those git shows. Repeatable."
)
expect_reports_option = click.option(
    "--expect-reports", type=click.IntRange(min=1), metavar="N", help="Fail if there are fewer reports."
)
triage_format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown"], case_sensitive=False),
    default="text",
    show_default=True,
)


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@warehouse_option
@click.option(
    "--source", metavar="SOURCE", help="Where CI uploads, for marks and what has broken on main since last night."
)
@click.option("--variant", default="", envvar="FLAKYPIPE_VARIANT", help="The platform or configuration, as in upload.")
@click.option("--base", default="", metavar="REF", help="The branch or commit that the change merges into.")
@changed_option
@click.option("--exit-code", type=int, multiple=True, help="How the runner exited. Repeat it for several shards.")
@expect_reports_option
@triage_format_option
@as_of_option
@config_option
def command(
    files: tuple[str, ...],
    warehouse: str | None,
    source: str | None,
    variant: str,
    base: str,
    changed: tuple[str, ...],
    exit_code: tuple[int, ...],
    expect_reports: int | None,
    output_format: str,
    as_of: date | None,
    config: Path | None,
) -> None:
    """Say whether each failure of a run is new, known flaky, already broken on main, muted or unknown.

    FILE is a report, an archive of reports, a folder or a wildcard. Exits with 0 only if every failure is excused
    and the reports are whole.
    """
    from flakypipe.ci.change import find_change
    from flakypipe.ci.git import Repository
    from flakypipe.cli.triage_output import RENDERERS
    from flakypipe.config import load_settings
    from flakypipe.gate.triage import triage

    settings = load_settings(config, warehouse=warehouse, source=source or None)
    result = triage(
        files,
        settings,
        as_of or datetime.now(UTC).date(),
        lambda: find_change(Repository(Path.cwd()), os.environ, settings.main_branch, base.strip(), changed),
        variant=variant.strip(),
        exit_codes=exit_code,
        expected_reports=expect_reports,
    )
    for text in result.notices:
        notice(text)
    click.echo(RENDERERS[output_format](result))
    if not result.is_passed:
        raise click.exceptions.Exit(1)
