"""`flakypipe triage` on a report of 100,000 tests with no Java on PATH, and project status at Google's size."""

import json
import os
import resource
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pyarrow as pa

from flakypipe.history.packing import TIMELINE, VERDICT_BITS
from flakypipe.pipeline.status.projects import assess_projects
from flakypipe.tables.judged import PROJECT_STATUS, TESTS
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import START, in_process, publish_rows


def name(number):
    return f"tests.module{number // 500}.test_suite{number // 10}::test_case_{number}"


def children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def test_triage_of_100_000_tests(tmp_path):
    """A tenth are in quarantine with ten flakes each, and 200 fail."""
    histories = {name(n): "P" for n in range(100_000)} | {name(n): "PF" * 10 + "P" for n in range(0, 100_000, 10)}
    held = {name(n): {"boom": 1} for n in range(0, 100_000, 10)}
    publish_rows(tmp_path / "warehouse", DAY, tables_of(histories, quarantined=held))
    failure = '<failure message="boom">trace</failure>'
    cases = (
        '<testcase classname="{}" name="{}" time="0.01">{}</testcase>'.format(
            *name(n).split("::"), failure * (n % 500 == 0)
        )
        for n in range(100_000)
    )
    (tmp_path / "report.xml").write_text(f'<testsuite name="pytest" tests="100000">{"".join(cases)}</testsuite>')
    command = [sys.executable, "-m", "flakypipe", "triage", "report.xml", "--warehouse=warehouse", f"--as-of={DAY}"]
    no_java = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"} | {"PATH": str(tmp_path)}
    times = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), children_cpu_s()
        done = subprocess.run([*command, "--format=json"], cwd=tmp_path, env=no_java, capture_output=True, check=True)
        times.append((time.perf_counter() - wall, children_cpu_s() - cpu))
    print("\ntriage, 100,000 tests, best of 3: {:.2f} s, {:.2f} s of CPU".format(*min(times)))
    assert [row["label"] for row in json.loads(done.stdout)["failures"]] == ["known_flaky"] * 200


def test_project_status_of_1_430_000_tests(tmp_path):
    size = 1_430_000
    draft = publish_rows(tmp_path, DAY, {})
    commits = tables_of({"a": "P" * 100})[TIMELINE]
    draft.put(TIMELINE, pa.Table.from_pylist(commits, TIMELINE.schema))

    def rows(table, **columns):
        columns |= {"test_id": ids, "variant": pa.repeat("", size)}
        return pa.table({field.name: columns.get(field.name, pa.nulls(size, field.type)) for field in table.schema})

    ids, ran = pa.array(map(name, range(size))), np.random.default_rng(1).integers(1, 1 << 37, size)
    draft.put(TESTS, rows(TESTS, last_result_at=pa.repeat(START + timedelta(hours=99), size)))
    blocks = [rows(VERDICT_BITS, block=np.full(size, block), ran=ran, passing=ran, failed=ran * 0) for block in (0, 1)]
    draft.put(VERDICT_BITS, pa.concat_tables(blocks))
    for projects in ({}, {str(n): f"tests.module{n}.*" for n in range(100)}):
        wall, cpu = time.perf_counter(), time.process_time()
        assess_projects(in_process(draft, projects=projects))
        took = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
        print(f"\nproject status, {size:,} tests, {len(projects)} projects configured: {took}")
        assert set(draft.read(PROJECT_STATUS)["tests"].to_pylist()) == {500 if projects else size}
