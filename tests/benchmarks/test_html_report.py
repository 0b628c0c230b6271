"""Time, memory and size of the report for many tests. Run with: pytest tests/benchmarks/test_html_report.py -s"""

import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from flakypipe.exports.report.page import MOST_BYTES
from flakypipe.history.packing import BLOCK_SIZE, NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES, TESTS
from flakypipe.tables.published import MONTHLY_TRANSITIONS
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.release import Release
from tests.support.releases import AS_OF, END, STEADY

BLOCKS, FLAKES_EACH = 10, 10
# The peak of a child's own memory; its rusage would start from that of this process.
MEASURED = """
import pathlib, re, sys, time
from flakypipe.cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def filled(table, rows, **columns):
    def column(field):
        value = columns.get(field.name)
        is_array = isinstance(value, np.ndarray | pa.Array | range)
        return pa.array(value).cast(field.type) if is_array else pa.repeat(pa.scalar(value, field.type), rows)

    return pa.table(list(map(column, table.schema)), table.schema)


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def publish_large(warehouse, tests, broken):
    """One test in 20 flakes ten times, and one breakage at the last commit fails `broken` others."""
    house, commits, flaky = Warehouse(str(warehouse)), BLOCKS * BLOCK_SIZE, tests // 20
    draft = Draft(house.store, Release.following(None, AS_OF, 30))
    ids = named("services.orders.tests.integration.test_fulfilment::test_splits_a_shipment_", range(tests))
    times = pa.array([END - timedelta(hours=commits - number) for number in range(commits)])

    def at(position):
        return {"position": position, "block": position // BLOCK_SIZE, "slot": position % BLOCK_SIZE}

    every = np.arange(commits)
    parts = {TIMELINE: [filled(TIMELINE, commits, commit=named("c", every), is_history=True, time=times, **at(every))]}
    status = np.repeat(["flaky", "broken", "healthy"], [flaky, broken, tests - flaky - broken])
    flakes = (status == "flaky") * FLAKES_EACH
    parts[TESTS] = [filled(TESTS, tests, **STEADY | {"status": status, "flakes": flakes, "test_id": ids})]
    test = {"test_id": ids, "variant": ""}
    parts[VERDICT_BITS] = (filled(VERDICT_BITS, tests, **test, block=n, passing=2**63 - 1) for n in range(BLOCKS))
    steps = {"month": "2026-03", "keep_succeed": commits, "keep_failed": 0, "transitions": 0}
    parts[MONTHLY_TRANSITIONS] = [filled(MONTHLY_TRANSITIONS, tests, **test, **steps)]

    random = np.random.default_rng(0)
    failing = [(ids[:flaky], 60 * n + random.integers(0, 50, flaky), "flake") for n in range(FLAKES_EACH)]
    failing.append((ids[flaky : flaky + broken], np.full(broken, commits - 1), "breakage"))
    for names, position, cause in failing:
        columns = {"test_id": names, "variant": "", "cause": cause, **at(position), "length": 1, "red_runs": 1}
        columns |= dict.fromkeys(("last_result_at", "first_failed_at"), times.take(position))
        columns |= {"verdict": "FAILED", "attempts": "F", "run_ids": ["123456789"], "is_first": True}
        columns |= dict.fromkeys(("message", "reason"), "TimeoutError: the shipment was not split in time. " * 2)
        columns |= {"first_failed_commit": named("c", position)}
        columns |= {"breakage_id": "b"} if cause == "breakage" else {"fixed_commit": named("c", position + 1)}
        for table in (NON_PASSING, JUDGED_VERDICTS, FAILURES):
            parts.setdefault(table, []).append(filled(table, len(names), **columns))
    for table, rows in parts.items():
        draft.set_files(table, draft.writer.write(table, rows))
    house.publish(draft.release)


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(("tests", "broken"), [(100_000, 100), (1_000_000, 1000), (1_000_000, 500_000)])
def test_report_of_many_tests(tmp_path, tests, broken):
    publish_large(tmp_path, tests, broken)
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, "report", "--warehouse", tmp_path]
    cpu_s, peak_kb = subprocess.check_output(command, text=True).split()[-2:]
    page = (tmp_path / "report" / "index.html").read_bytes()
    print(
        f"\n{tests:,} tests, {broken:,} broken: {time.perf_counter() - started:.1f} s, {float(cpu_s):.1f} s of CPU, "
        f"{int(peak_kb) / 1024:,.0f} MiB at most, a page of {len(page) / 1e6:.1f} MB"
    )
    assert len(page) < MOST_BYTES
    assert f"of {tests:,} tests".encode() in page
