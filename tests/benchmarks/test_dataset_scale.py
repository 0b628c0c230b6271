"""CPU time and peak memory of an export from a million tests, in a warehouse that is written directly."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa

from flakypipe.history.packing import NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.tables.judged import FAILURES
from flakypipe.tables.store import BATCHES, LEDGER, READ_RESULTS
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.release import Release

TESTS, COMMITS, FAILURE_SHARE = 1_000_000, 20, 0.002

EXPORT = """
import resource, sys
from flakypipe.config import Settings
from flakypipe.exports.dataset.publishing import export_dataset
export_dataset(Settings(warehouse=sys.argv[1]))
used = resource.getrusage(resource.RUSAGE_SELF)
print(f"{used.ru_utime + used.ru_stime:.0f} CPU seconds, {used.ru_maxrss / 2**20:.1f} GB")
"""


def filled(table, size, /, **given):
    def column(field):
        value = given.get(field.name, "" if field.type == pa.string() else None)
        is_array = isinstance(value, list | np.ndarray | pa.Array)
        return pa.array(value, field.type) if is_array else pa.repeat(pa.scalar(value, field.type), size)

    return pa.table([column(field) for field in table.schema], table.schema)


def write_warehouse(uri):
    house = Warehouse(uri)
    draft = Draft(house.store, Release.following(None, date(2026, 3, 31), 30))
    names = pa.array([f"module{n // 50}.Suite::test_case_{n}" for n in range(TESTS)])
    number, ids = np.arange(COMMITS), pa.array([f"c{n}" for n in range(COMMITS)])
    times = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day) for day in range(COMMITS)]
    failed = np.random.default_rng(1).random((COMMITS, TESTS), np.float32) < FAILURE_SHARE
    outcomes = (pa.array(["PASSED", "FAILED"]).take(row.astype(int)) for row in failed)
    results = (
        filled(READ_RESULTS, TESTS, test_id=names, timestamp=times[n], outcome=each, batch_id=n)
        for n, each in enumerate(outcomes)
    )
    draft.set_files(READ_RESULTS, draft.writer.write(READ_RESULTS, results))
    draft.put(LEDGER, filled(LEDGER, 1, read_id=1, is_duplicate=False))
    batches = {"batch_id": number, "read_id": 1, "table": READ_RESULTS.name, "commit": ids, "first_at": times}
    draft.put(BATCHES, filled(BATCHES, COMMITS, **batches))
    places = {"position": number, "block": 1, "slot": number}
    draft.put(TIMELINE, filled(TIMELINE, COMMITS, commit=ids, is_history=True, time=times, **places))
    bits = sum(row.astype(np.int64) << n for n, row in enumerate(failed))
    passing = bits ^ (2**COMMITS - 1)
    draft.put(VERDICT_BITS, filled(VERDICT_BITS, TESTS, test_id=names, block=1, failed=bits, passing=passing))
    slot, test = np.nonzero(failed)
    draft.put(
        NON_PASSING, filled(NON_PASSING, len(test), test_id=names.take(test), block=1, slot=slot, verdict="FAILED")
    )
    judged = {"cause": "breakage", "rule_cause": "breakage", "p_breakage": 1, "first_failed_commit": ids.take(slot)}
    draft.put(FAILURES, filled(FAILURES, len(test), test_id=names.take(test), **judged))
    house.publish(draft.release)


def test_a_million_tests(tmp_path):
    write_warehouse(str(tmp_path))
    figures = subprocess.check_output([sys.executable, "-c", EXPORT, tmp_path], text=True)
    print(f"\n{TESTS * COMMITS:,} results: {figures}{(tmp_path / 'private/datasets/dataset.json').read_text()}")
    assert float(figures.split()[-2]) < 3
