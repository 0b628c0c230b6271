"""The few lines that end a run."""

from collections import Counter
from datetime import timedelta

import click
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.cli.output import notice
from flakypipe.core.text import counted, printable
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import FAILURES, TESTS
from flakypipe.tables.published import OUTCOMES
from flakypipe.warehouse import Snapshot

_NAMES_SHOWN = 3
# Counted back from the newest run of any test, so that a quiet week hides nothing.
_STILL_RUNS_WITHIN = timedelta(days=3)


def print_summary(snapshot: Snapshot) -> None:
    release = snapshot.release
    results = pc.sum(snapshot.read(OUTCOMES, ["results"])["results"], min_count=0).as_py()
    tests = snapshot.read(
        TESTS, [*TEST, "rule_label", "transitions", "status", "flakes", "last_result_at", "last_ran_at"]
    )
    failures = snapshot.read(FAILURES, [*TEST, "cause", "fixed_commit", "first_failed_at"])
    recent = failures.filter(pc.field("first_failed_at").cast(pa.date32()) >= release.window_start)
    # Under the rule judge, tests have a label and no status.
    by_model = tests["status"].null_count < len(tests)
    label, flakiness = ("status", "flakes") if by_model else ("rule_label", "transitions")
    broken, stopped = _broken(tests, failures, by_model)
    lines = [
        f"Published {counted(results, 'result')} as of {release.as_of} to {snapshot.store.uri}",
        f"In the last {counted(release.window_days, 'day')}:",
        f"  {counted(len(tests), 'test')}{_shares(tests[label])}",
        f"  {counted(len(recent), 'failure')}{_shares(recent['cause'])}",
        *([f"  {counted(snapshot.count(QUARANTINE), 'test')} in quarantine"] if by_model else []),
        *_names("Broken now", broken, "first_failed_at"),
        *(
            [f"Broken, but not run for over {_STILL_RUNS_WITHIN.days} days: {counted(stopped, 'test')}"]
            if stopped
            else []
        ),
        *_names("Flaky", tests.filter(pc.field(label) == "flaky"), flakiness),
    ]
    click.echo("\n".join(map(printable, lines)))
    for text in release.notices:
        notice(text)


def _broken(tests: pa.Table, failures: pa.Table, by_model: bool) -> tuple[pa.Table, int]:
    """Those that still run, and the number that may since have been removed, renamed or skipped."""
    standing = tests.join(failures.filter(pc.field("fixed_commit").is_null()), list(TEST))
    broken = standing.filter(pc.field("status") == "broken" if by_model else pc.field("cause") == "breakage")
    if not len(broken):
        return broken, 0
    ran_at = "last_ran_at" if by_model else "last_result_at"
    running = broken.filter(pc.field(ran_at) >= pc.max(tests[ran_at]).as_py() - _STILL_RUNS_WITHIN)
    return running, len(broken) - len(running)


def _shares(column: pa.ChunkedArray) -> str:
    shares = ", ".join(
        f"{count:,} {value.replace('_', ' ')}" for value, count in Counter(column.to_pylist()).most_common()
    )
    return f": {shares}" if shares else ""


def _names(title: str, rows: pa.Table, first_by: str) -> list[str]:
    shown = (
        rows.sort_by([(first_by, "descending"), *((name, "ascending") for name in TEST)])
        .slice(0, _NAMES_SHOWN)
        .to_pylist()
    )
    names = [f"  {row['test_id']}" + (f" [{row['variant']}]" if row["variant"] else "") for row in shown]
    more = [f"  and {len(rows) - len(shown):,} more"] if len(rows) > len(shown) else []
    return [f"{title}:", *names, *more] if shown else []
