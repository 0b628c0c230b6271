"""Work out the status of each test on each variant."""

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.exports.report.period import Period
from flakypipe.exports.report.scan import with_columns
from flakypipe.history.breakages import keys_of
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import FAILURES, TESTS
from flakypipe.warehouse import Snapshot

_LEAST_EPISODES_TO_CALM, _CHANCE_OF_A_LULL = 3, 0.01


def read_statuses(snapshot: Snapshot, period: Period, running: pa.Array, flakes: pa.Table) -> pa.Table:
    """Return `tests` with open failures, flakes and quarantine. A broken test that no longer runs is `stopped`."""
    rows = snapshot.read(QUARANTINE)
    quarantine = pa.table(
        {"key": keys_of(rows), "quarantined_since": rows["since"], "quarantine_reason": rows["reason"]}
    )
    columns = [*TEST, "fixed_commit", "first_failed_at", "cause"]
    unfixed = snapshot.read_where(FAILURES, columns, pc.field("fixed_commit").is_null())
    tests = snapshot.read(TESTS).combine_chunks()
    for other in (with_columns(unfixed, key=keys_of(unfixed)).drop_columns(list(TEST)), flakes, quarantine):
        found = other.take(pc.index_in(keys_of(tests), other["key"]))
        tests = with_columns(tests, **{name: found[name] for name in found.column_names})
    tests = with_columns(tests, key=keys_of(tests))

    # The rule judge gives no status, so the status is derived from the label and the open failure.
    by_rule = first_true(
        "healthy",
        broken=pc.equal(tests["cause"], "breakage"),
        flaky=pc.or_kleene(pc.equal(tests["rule_label"], "flaky"), pc.equal(tests["cause"], "flake")),
        unknown=pc.equal(tests["rule_label"], "no_verdict"),
    )
    status = pc.coalesce(tests["status"], by_rule)
    has_stopped = pc.and_not(pc.equal(status, "broken"), pc.is_in(tests["key"], running))
    return with_columns(
        tests,
        status=pc.if_else(has_stopped, "stopped", status),
        has_calmed=_has_calmed(tests, period),
        flaked_before=pc.less(tests["first_flake_at"], period.news_start),
    )


def _has_calmed(tests: pa.Table, period: Period) -> pa.ChunkedArray:
    """Say for each test whether it has stopped flaking for longer than chance explains.

    At a steady rate, all n flakes would fall in the first share s of the test's time with probability s^n.
    """

    def elapsed(column: str) -> pa.ChunkedArray:
        start = pa.scalar(period.window_start, tests[column].type)
        return pc.seconds_between(start, tests[column]).cast(pa.float64())

    chance = pc.power(pc.divide(elapsed("last_flake_at"), elapsed("last_result_at")), tests["episodes"])
    is_calm = (
        (pc.field("episodes") >= _LEAST_EPISODES_TO_CALM)
        & (pc.field("chance") < _CHANCE_OF_A_LULL)
        & (pc.field("last_flake_at") < period.news_start)
        & (pc.field("last_result_at") >= period.news_start)
        & pc.field("quarantined_since").is_null()
        & pc.field("cause").is_null()
    )
    return pc.is_in(tests["key"], with_columns(tests, chance=chance).filter(is_calm)["key"].combine_chunks())


def first_true(otherwise: str, **conditions: pa.ChunkedArray) -> pa.ChunkedArray:
    known = (condition.fill_null(False) for condition in conditions.values())
    return pc.case_when(pc.make_struct(*known, field_names=list(conditions)), *conditions, otherwise)
