"""The few lines that end a run."""

from collections import Counter
from collections.abc import Iterable

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.cli.output import notice
from flakypipe.core.text import counted, counted_tests, named, printable
from flakypipe.history.breakages import STILL_RUNS_WITHIN, count_tests, keys_of, running_tests
from flakypipe.pipeline.status.conclusions import current_failures
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import TESTS
from flakypipe.tables.published import OUTCOMES
from flakypipe.warehouse import Snapshot

_NAMES_SHOWN = 3


def print_summary(snapshot: Snapshot) -> None:
    release = snapshot.release
    results = pc.sum(snapshot.read(OUTCOMES, ["results"])["results"], min_count=0).as_py()
    # Under the rule judge, tests have a label and no status.
    by_model = any(rows["status"].null_count < len(rows) for rows in snapshot.batches(TESTS, ["status"]))
    label, flakiness = ("status", "flakes") if by_model else ("rule_label", "transitions")
    failures = current_failures(snapshot, [*TEST, "cause"])
    recent = failures.filter(pc.field("first_failed_at") >= release.window_starts_at)
    failing = failures.filter(pc.field("fixed_commit").is_null())
    is_named = pc.field(label).isin(["flaky", "broken"]) | pc.field("test_id").isin(failing["test_id"].combine_chunks())
    tests = snapshot.read_where(TESTS, [*TEST, label, flakiness], is_named)
    broken = tests.join(failing, list(TEST)).filter(
        pc.field("status") == "broken" if by_model else pc.field("cause") == "breakage"
    )
    still_runs = pc.is_in(keys_of(broken), running_tests(snapshot, broken))
    stopped = broken.filter(pc.invert(still_runs))
    lines = [
        f"Published {counted(results, 'result')} as of {release.as_of} to {snapshot.store.uri}",
        f"In the last {counted(release.window_days, 'day')}:",
        f"  {_all_tests(snapshot)}{_shares(rows[0] for rows in snapshot.batches(TESTS, [label]))}",
        f"  {counted(len(recent), 'failure')}{_shares(recent['cause'].chunks)}",
        *([f"  {_counted(snapshot.read(QUARANTINE, TEST))} in quarantine"] if by_model else []),
        *_names("Broken now", broken.filter(still_runs), "first_failed_at"),
        *([f"Broken, but not run for over {STILL_RUNS_WITHIN.days} days: {_counted(stopped)}"] if len(stopped) else []),
        *_names("Flaky", tests.filter(pc.field(label) == "flaky"), flakiness),
    ]
    click.echo("\n".join(map(printable, lines)))
    for text in release.notices:
        notice(text)


def _counted(rows: pa.Table) -> str:
    return counted_tests(*count_tests(rows))


def _all_tests(snapshot: Snapshot) -> str:
    """Ids are told apart by a hash, which is far smaller."""
    ids = (np.fromiter(map(hash, rows[0].to_pylist()), np.int64) for rows in snapshot.batches(TESTS, ["test_id"]))
    return counted_tests(len(np.unique(np.concatenate([np.empty(0, np.int64), *ids]))), snapshot.count(TESTS))


def _shares(columns: Iterable[pa.Array]) -> str:
    counts = sum((Counter(column.to_pylist()) for column in columns), Counter[str]())
    shares = ", ".join(f"{count:,} {value.replace('_', ' ')}" for value, count in counts.most_common())
    return f": {shares}" if shares else ""


def _names(title: str, rows: pa.Table, first_by: str) -> list[str]:
    """Each test once, however many of its variants are among the rows."""
    in_order = rows.sort_by([(first_by, "descending"), *((name, "ascending") for name in TEST)])
    tests = in_order.group_by("test_id", use_threads=False).aggregate([("variant", "list")])
    tests = tests.take(pc.index_in(in_order["test_id"].unique(), tests["test_id"].combine_chunks()))
    names = [
        f"  {named(test_id, counted(len(variants), 'variant') if variants[1:] else variants[0])}"
        for test_id, variants in zip(*tests.slice(0, _NAMES_SHOWN).to_pydict().values(), strict=True)
    ]
    more = [f"  and {len(tests) - len(names):,} more"] if len(tests) > len(names) else []
    return [f"{title}:", *names, *more] if names else []
