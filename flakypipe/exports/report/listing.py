"""Count every test, and choose the ones that the page has room for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import Row, first_of_each, keys_of, matching, parts, with_columns
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Snapshot

BY_COST = ("-red_runs", "-rerun_s", "-flakes", "-transitions", *TEST)

# Places are dealt in these proportions, so that a thousand broken tests cannot crowd out the flaky ones.
_SHARES = {"new": 2, "calmed": 1, "witness": 2, "broken": 2, "blocked": 1, "flaky": 8, "moved": 1, "quiet": 1e-9}
_LEAST_SPELLS_TO_CALM, _CHANCE_OF_A_LULL = 3, 0.01


@dataclass
class Listing:
    # Rows of `tests` and more, the most deserving first. `kind` is one of the keys of _SHARES.
    tests: list[Row] = field(default_factory=list)
    # These count all tests, listed or not.
    statuses: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    quarantined: int = 0
    flaky_rerun_s: float = 0

    def left_out(self, shown: list[Row]) -> Counter[str]:
        return self.statuses - Counter(test["status"] for test in shown)


def is_judged_by_model(snapshot: Snapshot) -> bool:
    return all(rows["status"].null_count == 0 for rows in parts(snapshot, TESTS, ["status"]))


def read_listing(
    snapshot: Snapshot, period: Period, open_failures: pa.Table, flakes: pa.Table, witnesses: list[str], limit: int
) -> Listing:
    """`witnesses` are the keys of tests that the page names as examples of breakages."""
    held = snapshot.read(QUARANTINE)
    listing = Listing(quarantined=len(held))
    quarantine = pa.table({"key": keys_of(held), "held_since": held["since"], "held_because": held["reason"]})

    def described() -> Iterator[pa.Table]:
        for part in parts(snapshot, TESTS):
            rows = _with_status(_joined(part, open_failures, flakes, quarantine))
            rows = with_columns(rows, kind=_kinds(rows, period, witnesses))
            for counter, name in ((listing.statuses, "status"), (listing.kinds, "kind")):
                counter.update({each["values"]: each["counts"] for each in pc.value_counts(rows[name]).to_pylist()})
            listing.flaky_rerun_s += pc.sum(rows.filter(pc.field("flakes") > 0)["rerun_s"], min_count=0).as_py()
            yield rows

    candidates = first_of_each(described(), "kind", BY_COST, limit).to_pylist()
    dealt: Counter[str] = Counter()
    for test in candidates:
        test["turn"] = dealt[test["kind"]] / _SHARES[test["kind"]]
        dealt[test["kind"]] += 1
    listing.tests = sorted(candidates, key=lambda test: (test["kind"] == "quiet", test["turn"]))[:limit]
    return listing


def _joined(tests: pa.Table, *others: pa.Table) -> pa.Table:
    for other in others:
        found = matching(tests, other)
        tests = with_columns(tests, **{name: found[name] for name in found.column_names})
    return with_columns(tests, key=keys_of(tests))


def _with_status(tests: pa.Table) -> pa.Table:
    """The rule judge gives no status, so one is read off the label and the open failure."""
    by_rule = _first_true(
        "healthy",
        broken=pc.equal(tests["cause"], "breakage"),
        flaky=pc.or_kleene(pc.equal(tests["rule_label"], "flaky"), pc.equal(tests["cause"], "flake")),
        unknown=pc.equal(tests["rule_label"], "no_verdict"),
    )
    return with_columns(tests, status=pc.coalesce(tests["status"], by_rule))


def _kinds(tests: pa.Table, period: Period, witnesses: list[str]) -> pa.ChunkedArray:
    is_flaky = pc.equal(tests["status"], "flaky")
    return _first_true(
        "quiet",
        new=pc.and_(is_flaky, pc.greater_equal(tests["first_flake_at"], period.news_start)),
        calmed=pc.and_(is_flaky, _has_calmed(tests, period)),
        witness=pc.is_in(tests["key"], pa.array(witnesses, pa.string())),
        broken=pc.equal(tests["status"], "broken"),
        blocked=pc.equal(tests["status"], "blocked"),
        flaky=is_flaky,
        moved=pc.or_(pc.greater(tests["transitions"], 0), tests["held_since"].is_valid()),
    )


def _has_calmed(tests: pa.Table, period: Period) -> pa.ChunkedArray:
    """If a test flaked at a steady pace, all n flakes would fall in the first share s of its time with chance s^n."""

    def elapsed(column: str) -> pa.ChunkedArray:
        start = pa.scalar(period.window_start, tests[column].type)
        return pc.seconds_between(start, tests[column]).cast(pa.float64())

    chance = pc.power(pc.divide(elapsed("last_flake_at"), elapsed("last_result_at")), tests["spells"])
    is_calm = (
        (pc.field("spells") >= _LEAST_SPELLS_TO_CALM)
        & (pc.field("chance") < _CHANCE_OF_A_LULL)
        & (pc.field("last_flake_at") < period.news_start)
        & (pc.field("last_result_at") >= period.news_start)
        & pc.field("held_since").is_null()
        & pc.field("cause").is_null()
    )
    return pc.is_in(tests["key"], with_columns(tests, chance=chance).filter(is_calm)["key"])


def _first_true(otherwise: str, **conditions: pa.ChunkedArray) -> pa.ChunkedArray:
    known = (condition.fill_null(False) for condition in conditions.values())
    return pc.case_when(pc.make_struct(*known, field_names=list(conditions)), *conditions, otherwise)
