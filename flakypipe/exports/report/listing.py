"""Count the tests, in total and by owner, and choose the ones that the page has room for.

A row here is a test across its variants. It has every variant's status, so it can be both broken and flaky.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.marks import Mark
from flakypipe.exports.report.breakages import ShownBreakages
from flakypipe.exports.report.scan import with_columns
from flakypipe.exports.report.statuses import first_true
from flakypipe.history.owners import Owners
from flakypipe.tables.declaration import Row

UNOWNED = "(no owner)"
# The statuses are listed worst first.
STATUSES = ("broken", "blocked", "flaky", "stopped", "unknown", "healthy")

_COUNTED = (*STATUSES, "quarantined", "all")
_COSTS = ("red_runs", "rerun_s", "flakes", "transitions", "episodes")
# Each kind gets rows in these proportions, so that a thousand broken tests cannot crowd out the flaky ones.
_WEIGHTS = {"new": 2, "calmed": 1, "example": 2, "broken": 2, "blocked": 1, "flaky": 8, "moved": 1, "quiet": 1e-9}
_ROWS_OF_AN_OWNER = 5


@dataclass(frozen=True)
class Counts:
    # The keys of both dicts are the statuses, `quarantined` and `all`.
    tests: dict[str, int]
    on_variants: dict[str, int]
    red_runs: int
    rerun_s: float

    @staticmethod
    def of(rows: pa.Table) -> "Counts":
        def total(column: pa.ChunkedArray) -> int:
            return pc.sum(column, min_count=0).as_py()  # type: ignore[no-any-return]

        return Counts(
            {name: total(pc.greater(rows[name], 0)) for name in _COUNTED},
            {name: total(rows[name]) for name in _COUNTED},
            total(rows["red_runs"]),
            total(rows["flaky_rerun_s"]),
        )

    def both(self, name: str) -> tuple[int, int]:
        return self.tests[name], self.on_variants[name]


@dataclass(frozen=True)
class Listing:
    # Tests are by priority. `kind` is a key of _WEIGHTS, and `variants` has a test's statuses, worst first.
    tests: list[Row]
    # The other fields cover all tests, listed or not.
    counts: Counts
    owners: dict[str, Counts]
    # `owners_of` maps a breakage's name to the owners of its tests.
    owners_of: dict[str, list[str]]
    kinds: Counter[str]
    worst_statuses: Counter[str]
    # `unexplained` has the broken tests that are in no open breakage.
    unexplained: set[str]

    def left_out(self, shown: list[Row]) -> Counter[str]:
        return self.worst_statuses - Counter(test["status"] for test in shown)


def read_listing(
    statuses: pa.Table, breakages: ShownBreakages, owners: Owners | None, marks: Sequence[Mark], limit: int
) -> Listing:
    examples = [test["test_id"] for each in breakages.shown for test in breakages.examples(each)]
    rows = _across_variants(statuses, [*examples, *filter(None, (mark.test_id for mark in marks))])
    ids, kinds = rows["test_id"].to_pylist(), rows["kind"].to_pylist()
    owned: dict[str, Sequence[str]] = {}
    by_owner = defaultdict(list)
    if owners:
        for number, names in enumerate(zip(ids, rows["file"].to_pylist(), rows["runner"].to_pylist(), strict=True)):
            owned[ids[number]] = owners.of(*names) or [UNOWNED]
            for owner in owned[ids[number]]:
                by_owner[owner].append(number)

    chosen = _chosen(kinds, by_owner.values(), limit)
    tests = rows.take(pa.array(chosen, pa.int64())).to_pylist()
    variants = defaultdict(list)
    listed = pc.field("test_id").isin(pa.array([ids[number] for number in chosen], pa.string()))
    for row in statuses.filter(listed).to_pylist():
        variants[row["test_id"]].append(row)
    for number, test in zip(chosen, tests, strict=True):
        own = sorted(variants[test["test_id"]], key=_worst_first)
        test.update(
            variants=own, owners=owned.get(test["test_id"], ()), by_cost=number, cluster_id=own[0]["cluster_id"]
        )

    def owners_of(test_ids: list[str]) -> list[str]:
        return sorted({name for each in test_ids for name in owned.get(each) or owners.of(each)}) if owners else []

    explained = {test_id for each in breakages.open for test_id in each.failing["test_id"].to_pylist()}
    return Listing(
        tests,
        Counts.of(rows),
        {
            owner: Counts.of(rows.take(by_owner[owner]))
            for owner in sorted(by_owner, key=lambda it: (it == UNOWNED, it))
        },
        {each.name: owners_of(each.test_ids) for each in (*breakages.shown, *breakages.open)},
        Counter(kinds),
        Counter(rows["status"].to_pylist()),
        set(rows.filter(pc.field("broken") > 0)["test_id"].to_pylist()) - explained,
    )


def _across_variants(statuses: pa.Table, examples: list[str]) -> pa.Table:
    """Return one row for each test, costliest first. Each name in _COUNTED is a column that counts variants."""
    flags = {name: pc.equal(statuses["status"], name) for name in STATUSES}
    flags |= {"quarantined": statuses["quarantined_since"].is_valid(), "all": statuses["key"].is_valid()}
    flags |= {"calmed": pc.and_(flags["flaky"], statuses["has_calmed"])}
    rows = with_columns(
        statuses,
        **{name: flag.cast(pa.int64()) for name, flag in flags.items()},
        **{name: statuses[name].fill_null(0) for name in _COSTS if name != "red_runs"},
        red_runs=pc.coalesce(statuses["red_runs_of_id"], statuses["red_runs"], 0),
        flaky_rerun_s=pc.if_else(pc.greater(statuses["flakes"], 0), statuses["rerun_s"], 0.0).fill_null(0),
    )
    how = dict.fromkeys((*flags, *_COSTS, "flaky_rerun_s"), "sum") | {"first_flake_at": "min", "flaked_before": "any"}
    how |= dict.fromkeys(("red_runs", "flake_rate", "last_flake_at", "file", "runner"), "max")
    rows = rows.group_by("test_id", use_threads=False).aggregate(list(how.items())).rename_columns(["test_id", *how])
    has = {name: pc.greater(rows[name], 0) for name in (*STATUSES, "quarantined", "transitions")}
    kind = first_true(
        "quiet",
        new=pc.and_not(has["flaky"], rows["flaked_before"]),
        calmed=pc.and_(has["flaky"], pc.equal(rows["calmed"], rows["flaky"])),
        example=pc.is_in(rows["test_id"], pa.array(examples, pa.string())),
        **{name: has[name] for name in ("broken", "blocked", "flaky")},
        moved=pc.or_(pc.or_(has["transitions"], has["quarantined"]), has["stopped"]),
    )
    status = first_true("healthy", **{name: has[name] for name in STATUSES})
    rows = with_columns(rows, kind=kind, status=status, is_troubled=pc.not_equal(status, "healthy"))
    return rows.sort_by([*((name, "descending") for name in ("is_troubled", *_COSTS)), ("test_id", "ascending")])


def _chosen(kinds: list[str], by_owner: Iterable[list[int]], limit: int) -> list[int]:
    """Return the numbers of the tests to list, by priority. The kinds take turns, each by its weight."""
    seen: Counter[str] = Counter()
    ranks = []
    for kind in kinds:
        ranks.append(seen[kind] / _WEIGHTS[kind])
        seen[kind] += 1
    # A small team's worst tests must not be crowded out by a large team's.
    for numbers in by_owner:
        for rank, number in enumerate([each for each in numbers if kinds[each] != "quiet"][:_ROWS_OF_AN_OWNER]):
            ranks[number] = min(ranks[number], rank + 1)
    return sorted(range(len(kinds)), key=lambda number: (kinds[number] == "quiet", ranks[number]))[:limit]


def _worst_first(row: Row) -> tuple[object, ...]:
    return STATUSES.index(row["status"]), -(row["flake_rate"] or 0), -row["transitions"], row["variant"]
