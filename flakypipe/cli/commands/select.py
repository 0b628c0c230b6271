"""Define `flakypipe select`."""

import json
import re
import sys
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from flakypipe.cli.options import as_of_option, config_option, warehouse_option
from flakypipe.cli.output import notice, print_rows
from flakypipe.core.text import decode
from flakypipe.runners import RUNNER_FORMATS

if TYPE_CHECKING:
    from flakypipe.ci.select.result import Selection

_COLUMNS = ("test_id", "variant", "reason", "p_transition", "expected_duration_s")
_QUOTED_BY_GIT = re.compile(r'"(?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"')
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
            _unquoted(path) for path in (*changed, *more_changed, *(_read_list(changed_from) if changed_from else ()))
        ],
        variant=variant,
        candidates=_read_list(candidates) if candidates else None,
    )
    if split is None:
        selection = select(settings, request, since)
    else:
        selection = select_shard(settings, request, since, Split.parse(split), takes_first_release=True)
    _print_selection(selection, output_format)
    for text in selection.notices:
        notice(text)


def _read_list(file: BinaryIO) -> list[str]:
    """Read a list with one entry per line, or with entries separated by NUL as `git diff -z` writes them."""
    text = decode(file.read() or b"\n")
    return [entry for line in re.split("[\0\r\n]", text) if (entry := line.strip())]


def _unquoted(path: str) -> str:
    """Undo the quoting that git, without -z, applies to a path with unusual characters."""
    if not _QUOTED_BY_GIT.fullmatch(path):
        return path
    return path[1:-1].encode(errors="replace").decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _print_selection(selection: "Selection", output_format: str) -> None:
    if output_format in RUNNER_FORMATS:
        sys.stdout.write(RUNNER_FORMATS[output_format](selection))
        return
    split, selection = selection.split, selection.of_shard()
    if output_format == "json":
        whole = {
            "format_version": 1,
            "runs_everything": selection.runs_everything,
            "split": split and vars(split),
            "notices": selection.notices,
            "picks": [pick._asdict() for pick in selection.picks],
            "skipped": [skip._asdict() for skip in selection.skipped],
        }
        print(json.dumps(whole))
    else:
        print_rows(_COLUMNS, (pick._asdict() for pick in selection.picks), output_format)
