"""Print the short summary that ends a run."""

from collections import Counter
from collections.abc import Sequence

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.cli.output import notice
from flakypipe.core.text import counted, counted_tests, named, printable
from flakypipe.history.arrays import extreme_by
from flakypipe.history.breakages import STILL_RUNS_WITHIN, count_tests, is_judged_by_model, keys_of, running_tests
from flakypipe.pipeline.status.conclusions import current_failures
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import RULE_LABELS, TESTS
from flakypipe.tables.published import OUTCOMES
from flakypipe.warehouse import Snapshot

_NAMES_SHOWN = 3
_WORST_FIRST = ("broken", "blocked", "flaky", "healthy")


def print_summary(snapshot: Snapshot) -> None:
    release = snapshot.release
    results = pc.sum(snapshot.read(OUTCOMES, ["results"])["results"], min_count=0).as_py()
    by_model = is_judged_by_model(snapshot)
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
    # Tables with no test do not show which judge made them, and the rule judge keeps no quarantine.
    has_quarantine = by_model and snapshot.count(TESTS) > 0
    lines = [
        f"Published {counted(results, 'result')} as of {release.as_of} to {snapshot.store.uri}",
        f"In the last {counted(release.window_days, 'day')}:",
        f"  {_all_tests(snapshot, label, _WORST_FIRST if by_model else RULE_LABELS)}",
        f"  {counted(len(recent), 'failure')}{_by_value(recent['cause'])}",
        *([f"  {_tests_in(snapshot.read(QUARANTINE, TEST))} in quarantine"] if has_quarantine else []),
        *_first_few("Broken now", broken.filter(still_runs), "first_failed_at"),
        *(
            [f"Broken, but not run for over {STILL_RUNS_WITHIN.days} days: {_tests_in(stopped)}"]
            if len(stopped)
            else []
        ),
        *_first_few("Flaky", tests.filter(pc.field(label) == "flaky"), flakiness),
    ]
    click.echo("\n".join(map(printable, lines)))
    for text in release.notices:
        notice(text)


def _tests_in(rows: pa.Table) -> str:
    return counted_tests(*count_tests(rows))


def _all_tests(snapshot: Snapshot, label: str, worst_first: Sequence[str]) -> str:
    """Count each test once, under the label of its worst variant. Ids are hashed to save memory."""
    ids, ranks = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for rows in snapshot.batches(TESTS, ["test_id", label]):
        ids.append(np.fromiter(map(hash, rows["test_id"].to_pylist()), np.int64))
        ranks.append(pc.index_in(rows[label], pa.array(worst_first)).to_numpy())
    tests, test = np.unique(np.concatenate(ids), return_inverse=True)
    worst = extreme_by(np.minimum, test, np.concatenate(ranks), len(tests))
    return counted(len(tests), "test") + _by_value(pa.array(worst_first).take(worst))


def _by_value(values: pa.Array | pa.ChunkedArray) -> str:
    """Return text such as ": 3 flake, 1 breakage", or nothing if there are no values."""
    counts = Counter({each["values"]: each["counts"] for each in pc.value_counts(values).to_pylist()})
    listed = ", ".join(f"{count:,} {value.replace('_', ' ')}" for value, count in counts.most_common())
    return f": {listed}" if listed else ""


def _first_few(title: str, rows: pa.Table, order_by: str) -> list[str]:
    """Return the lines that name the first few tests, each once, however many of its variants are among the rows."""
    in_order = rows.sort_by([(order_by, "descending"), *((name, "ascending") for name in TEST)])
    tests = in_order.group_by("test_id", use_threads=False).aggregate([("variant", "list")])
    tests = tests.take(pc.index_in(in_order["test_id"].unique(), tests["test_id"].combine_chunks()))
    names = [
        f"  {named(test_id, counted(len(variants), 'variant') if variants[1:] else variants[0])}"
        for test_id, variants in zip(*tests.slice(0, _NAMES_SHOWN).to_pydict().values(), strict=True)
    ]
    more = [f"  and {len(tests) - len(names):,} more"] if len(tests) > len(names) else []
    return [f"{title}:", *names, *more] if names else []
