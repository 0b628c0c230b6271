"""The cost of the schedule stage and of `select`, on summaries made up at full size."""

import itertools
import resource
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from flakypipe.history.packing import BLOCK_SIZE, BLOCK_VARIANTS, TIMELINE, VERDICT_BITS
from flakypipe.ranking.graph import store_graph
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.selection import REACH_SUBJECTS, REACH_USES
from flakypipe.warehouse import Draft, Warehouse
from flakypipe.warehouse.release import Release
from tests.support.pipeline import START

MODULES, RUNS_A_DAY = 200, 12
SCHEDULE_STAGE = """
import sys, time
from flakypipe.pipeline.stages.schedule import schedule
from tests.support.pipeline import in_process
from flakypipe.warehouse import Warehouse
warehouse = Warehouse(sys.argv[1])
draft, start = warehouse.load_draft("run"), time.process_time()
schedule(in_process(draft))
print(f"schedule: {time.process_time() - start:.1f} CPU s after imports", flush=True)
warehouse.publish(draft.release)
"""


def filled(table, rows, **columns):
    return pa.table({name: columns.get(name, pa.nulls(rows)) for name in table.names})


def draft_summaries(folder, tests, days):
    """Each run has a flake in 1 of 1,000 tests; one in eight breaks a third of the changed module for two runs."""
    random, warehouse, runs = np.random.default_rng(1), Warehouse(str(folder)), days * RUNS_A_DAY
    draft = Draft(warehouse.store, Release.following(None, (START + timedelta(days - 1)).date(), 30))
    ids = pa.array([f"mod{n // 10 % MODULES}.Suite{n // 10}::test_case_{n % 10}" for n in range(tests)])
    names = {"test_id": ids, "variant": pa.repeat("", tests)}
    module_of, changed = np.arange(tests) // 10 % MODULES, random.integers(MODULES, size=runs)
    counts = {"timed_results": np.ones(tests, int), "duration_us": (random.lognormal(0, 1, tests) * 1e6).astype(int)}
    for block, first in enumerate(range(0, runs, BLOCK_SIZE)):
        failed, size = np.zeros(tests, np.int64), min(BLOCK_SIZE, runs - first)
        for slot in range(size):
            failed[random.integers(tests, size=tests // 1000)] |= 1 << slot
            if slot % 8 == 1 and slot + 1 < size:
                failed[np.flatnonzero(module_of == changed[first + slot])[::3]] |= 3 << slot
        bits = {"passing": ~failed & (2**size - 1), "flaky": 0 * failed, "failed": failed}
        rows = filled(VERDICT_BITS, tests, **names, **bits, **counts, block=np.full(tests, block))
        draft.add(VERDICT_BITS, rows, (str(block),))
        draft.add(BLOCK_VARIANTS, filled(BLOCK_VARIANTS, 1, block=[block], tests=[tests]))
    commits = [
        {"commit": f"c{n}", "is_history": True, "position": n, "time": START + timedelta(days=n / RUNS_A_DAY)}
        | {"block": n // BLOCK_SIZE, "slot": n % BLOCK_SIZE}
        for n in range(runs)
    ]
    draft.put(TIMELINE, pa.Table.from_pylist(commits, TIMELINE.schema))
    paths = [f"mod{module}/file.py" for module in changed]
    draft.put(CHANGES, pa.table({"commit": [each["commit"] for each in commits], "path": paths}))
    draft.put(RULE_TESTS, filled(RULE_TESTS, tests, **names, rule_label=pa.repeat("stable", tests)))
    warehouse.save_draft("run", draft)
    return draft.release.as_of


def timed(label, *arguments):
    """With an empty PATH, so there is no Java."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], env={"PATH": ""}, capture_output=True, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{label}: {time.perf_counter() - start:.2f} s, {cpu:.2f} CPU s")
    return done


@pytest.mark.parametrize(("tests", "days"), [(100_000, 30), (100_000, 365), (1_430_000, 45)])
def test_schedule_and_select(tmp_path, tests, days):
    day = draft_summaries(tmp_path, tests, days)
    print(f"\n{tests:,} tests, {days} days")
    print(timed("schedule with imports", "-c", SCHEDULE_STAGE, tmp_path).stdout, end="")
    print(f"most memory so far: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GB")
    select = ["-m", "flakypipe", "select", "--warehouse", tmp_path, "--as-of", str(day), "--changed", "mod7/file.py"]
    for name in ("csv", "json", "pytest") if tests <= 100_000 else ("csv",):
        assert f"of {tests:,} tests" in timed(f"select --format {name}", *select, "--format", name).stderr


def add_dependencies(folder, uses_each):
    """10,000 files of 10 functions each. A few functions are used by many tests."""
    warehouse, random = Warehouse(str(folder)), np.random.default_rng(1)
    published = warehouse.published()
    draft = Draft(warehouse.store, Release.following(published.release, published.release.as_of, 30))
    draft.release.tables.update(published.release.tables)
    names = published.read(RULE_TESTS, ["test_id", "variant"])
    tests, functions = len(names), 100_000
    same = {"commit": "", "recorded_at": (START + timedelta(29)).timestamp(), "replaced_at": np.inf}
    for name, value in (same | {"uses": uses_each, "is_outdated": False}).items():
        names = names.append_column(name, pa.repeat(value, tests))
    used = (functions * random.random(tests * uses_each) ** 3).astype(int)
    function, test = np.divmod(np.unique(used * tests + np.arange(len(used)) // uses_each), tests)
    starts = function.searchsorted(np.arange(functions + 1)).astype(np.int32)
    users = [pa.ListArray.from_arrays(starts, values.astype(np.int32)) for values in (test, 1 + test % 9)]
    paths = [f"mod{n // 10 % MODULES}/file{n // 10}.py" for n in range(functions)]
    uses = pa.table([paths, [f"f{n % 10}" for n in range(functions)], *users], schema=REACH_USES.schema)
    store_graph(draft, names.cast(REACH_SUBJECTS.schema), uses)
    warehouse.publish(draft.release)


def test_select_with_200_dependencies_each(tmp_path):
    day = draft_summaries(tmp_path, 100_000, 30)
    timed("\nschedule with imports", "-c", SCHEDULE_STAGE, tmp_path)
    add_dependencies(tmp_path, 200)
    select = ["-m", "flakypipe", "select", "--warehouse", tmp_path, "--as-of", str(day), "--format", "csv"]
    for budget, files in itertools.product(("25%", "affected"), ([0], [5000], range(0, 10_000, 500))):
        changed = [f"mod{n % MODULES}/file{n}.py" for n in files]
        done = timed(f"{budget}, {len(changed)} from {changed[0]}", *select, "--budget", budget, "--changed", *changed)
        assert f"uses the changed file {changed[0]}" in done.stdout
