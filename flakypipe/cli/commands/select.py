"""Define `flakypipe select`."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import BinaryIO

import click

from flakypipe.cli.options import as_of_option, config_option, warehouse_option
from flakypipe.cli.output import notice
from flakypipe.runners import RUNNER_FORMATS

BUDGET_HELP = "A share such as 25%, a duration such as 20m, or `affected`: all that the change can reach."

split_option = click.option("--split", metavar="I/N", help="Take only the I-th of N shards of about equal length.")


@click.command()
@click.option("--budget", help=f"{BUDGET_HELP} Default: 25%, or all with --split.")
@split_option
# With no value, --changed must not consume the next option: `--changed $(git diff --name-only)` may be empty.
@click.option("--changed", multiple=True, is_flag=False, flag_value="", metavar="PATH...", help="The changed files.")
@click.argument("more_changed", nargs=-1, metavar="")
@click.option("--changed-from", type=click.File("rb"), metavar="FILE", help="Changed files, one a line; - for stdin.")
@click.option("--since", metavar="COMMIT", help="Take all changes after this commit, committed or not.")
@click.option(
    "--candidates",
    type=click.File("rb"),
    metavar="FILE",
    help="Choose only among these tests, suites or files, one a line; - for stdin.",
)
@click.option("--variant", help="Only this variant. Default: all of them, on one budget.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json", "spreadsheet", *RUNNER_FORMATS], case_sensitive=False),
    default="table",
    show_default=True,
    help="A runner's format lists what to skip; json has both the picks and the skips; the others list the picks.",
)
@warehouse_option
@as_of_option
@config_option
def command(
    budget: str | None,
    split: str | None,
    changed: tuple[str, ...],
    more_changed: tuple[str, ...],
    changed_from: BinaryIO | None,
    since: str | None,
    candidates: BinaryIO | None,
    variant: str | None,
    output_format: str,
    warehouse: str | None,
    as_of: date | None,
    config: Path | None,
) -> None:
    """Pick the tests that are likeliest to catch a break, within a budget.

    New and edited tests always run. With missing or stale tables, everything does.
    """
    from flakypipe.ci.select.choosing import Request
    from flakypipe.ci.select.result import Split
    from flakypipe.ci.select.selecting import select, select_shard
    from flakypipe.cli.selecting import print_selection, read_list, unquoted
    from flakypipe.config import load_settings
    from flakypipe.ranking.budget import Budget

    if more_changed and not changed:
        raise click.UsageError(f"Put --changed before the changed files, such as {more_changed[0]}.")
    if candidates and candidates is changed_from:
        raise click.UsageError("Only one of --changed-from and --candidates can read standard input.")
    settings = load_settings(config, warehouse=warehouse)
    request = Request(
        Budget.parse(budget if budget is not None else "25%" if split is None else "100%"),
        as_of or datetime.now(UTC).date(),
        settings.max_skip_days,
        paths=[
            unquoted(path) for path in (*changed, *more_changed, *(read_list(changed_from) if changed_from else ()))
        ],
        variant=variant,
        candidates=read_list(candidates) if candidates else None,
    )
    if split is None:
        selection = select(settings, request, since)
    else:
        selection = select_shard(settings, request, since, Split.parse(split), takes_first_release=True)
    print_selection(selection, output_format)
    for text in selection.notices:
        notice(text)
