"""Define `flakypipe inspect`, which shows how test reports are read."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flakypipe.cli.options import config_option, format_option
from flakypipe.cli.output import Row, notice, print_rows
from flakypipe.core.outcomes import LETTERS, Outcome
from flakypipe.core.text import counted
from flakypipe.errors import InputError

if TYPE_CHECKING:
    from flakypipe.readers.reports.folding import FoldedTest

_ON_SCREEN = ("test_id", "variant", "verdict", "outcomes")
_COLUMNS = (*_ON_SCREEN, "attempts", "duration_s", "is_collision", "is_cached", "runner", "file", "message")


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@format_option
@config_option
def command(files: tuple[Path, ...], output_format: str, config: Path | None) -> None:
    """Show how test reports are read: one row per test.

    FILES are the reports of one run, plain, gzipped, in zip or tar archives or in folders. A report and its
    retries fold together.
    """
    from flakypipe.config import load_settings
    from flakypipe.readers.reports import Report, read_reports
    from flakypipe.readers.reports.files import find_reports
    from flakypipe.readers.reports.folding import fold_reports

    settings = load_settings(config)
    reports: list[Report] = []
    refusals: list[str] = []
    by_real_path: dict[Path, Path] = {}
    for path in files:
        found = [each.path for each in find_reports([str(path)], refusals.append)] if path.is_dir() else [path]
        for file in found:
            by_real_path.setdefault(file.resolve(), file)
    for file in by_real_path.values():
        try:
            reports += read_reports(file, str(file))
        except InputError as error:
            refusals.append(f"{file}: {error}")
    for report in reports:
        if report.problem:
            notice(f"{report.name} is {'partial' if report.cases else 'unread'}: {report.problem}")
        for text in (*report.errors, *report.notices):
            notice(f"{report.name}: {text}")
    if reports:
        tests = fold_reports(reports, settings.aliases, settings.infrastructure_patterns)
        _print(tests, output_format)
    if refusals:
        raise InputError("\n".join(refusals))


def _print(tests: list["FoldedTest"], output_format: str) -> None:
    if output_format == "table":
        # The screen shows only the first rows, so passed and skipped tests come last.
        tests = sorted(tests, key=lambda test: test.verdict in (Outcome.PASSED, Outcome.SKIPPED))
    print_rows(_ON_SCREEN if output_format == "table" else _COLUMNS, _rows(tests), output_format)
    verdicts = Counter(test.verdict for test in tests)
    notice(", ".join([counted(len(tests), "test"), *(f"{count:,} {name}" for name, count in verdicts.most_common())]))
    if collisions := [test.test_id for test in tests if test.is_collision]:
        notice(f"Name collision: distinct tests share {counted(len(collisions), 'name')}, such as {collisions[0]}")


def _rows(tests: list["FoldedTest"]) -> Iterator[Row]:
    for test in tests:
        yield {
            "test_id": test.test_id,
            "variant": test.variant,
            "verdict": test.verdict.value,
            "outcomes": "".join(LETTERS[attempt.outcome] for attempt in test.attempts),
            "attempts": len(test.attempts),
            "duration_s": test.duration_s,
            "is_collision": test.is_collision,
            "is_cached": test.is_cached,
            "runner": test.runner,
            "file": test.file,
            "message": next(iter(test.messages), ""),
        }
