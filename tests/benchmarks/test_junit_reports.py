"""One million test cases in 2,000 JUnit files: parsed beside junitparser, and run through the whole pipeline."""

import csv
import io
import random
import subprocess
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from junitparser import JUnitXml

from flakypipe.core.run import RunMetadata
from flakypipe.readers.reports import read_reports
from tests.support.reports import result_rows

COMMITS, SHARDS, CASES_PER_FILE = 200, 10, 500
CASES = COMMITS * SHARDS * CASES_PER_FILE
FAILURE = '<failure message="AssertionError: assert 1 == 2">' + "E   assert 1 == 2\n" * 20 + "</failure>"
SKIP = '<skipped type="pytest.skip" message="needs a GPU" />'


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """pytest's dialect, with 1% failures and 2% skips, under keys of the form main/COMMIT/RUN/SHARD.xml."""
    folder = tmp_path_factory.mktemp("junit")
    rng = random.Random(1)
    first = datetime.now(UTC) - timedelta(hours=3 * COMMITS)
    for commit in range(COMMITS):
        run = folder / "main" / f"{commit:040x}" / str(commit)
        run.mkdir(parents=True)
        for shard in range(SHARDS):
            children = rng.choices(["", FAILURE, SKIP], [97, 1, 2], k=CASES_PER_FILE)
            cases = "".join(
                f'<testcase classname="tests.part_{shard}.test_module_{index // 25}" name="test_case_{index}" '
                f'time="{rng.random():.3f}"{f">{child}</testcase>" if child else " />"}'
                for index, child in enumerate(children)
            )
            (run / f"{shard}.xml").write_text(
                '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" '
                f'tests="{CASES_PER_FILE}" timestamp="{(first + timedelta(hours=3 * commit)).isoformat()}">'
                f"{cases}</testsuite></testsuites>"
            )
    return folder


def by_junitparser(file):
    names = {"Failure": "FAILED", "Skipped": "SKIPPED"}
    return [
        (case.name, names[type(result[0]).__name__] if (result := case.result) else "PASSED")
        for suite in JUnitXml.fromfile(str(file))
        for case in suite
    ]


def test_parsing_is_at_least_as_fast_per_core_as_junitparser(source):
    run = RunMetadata("c1", datetime.now(UTC))
    cpu_s, theirs, ours = Counter(), Counter(), Counter()
    # File by file in turn, so that both meet the same load on the machine.
    for file in source.rglob("*.xml"):
        started = time.process_time()
        pairs = by_junitparser(file)
        peer_done = time.process_time()
        reports = list(read_reports(file, file.name))
        parsed = time.process_time()
        rows = result_rows(reports, run)
        cpu_s.update(junitparser=peer_done - started, parsing=parsed - peer_done, rows=time.process_time() - parsed)
        theirs.update(outcome for _, outcome in pairs)
        ours.update(rows["outcome"].to_pylist())
    print(
        f"\n{CASES:,} cases, CPU time: junitparser {cpu_s['junitparser']:.1f} s, flakypipe {cpu_s['parsing']:.1f} s, "
        f"and {cpu_s['rows']:.1f} s more to make Arrow rows"
    )
    assert ours == theirs
    assert ours.total() == CASES
    assert cpu_s["parsing"] <= cpu_s["junitparser"]


def test_the_whole_pipeline_takes_at_most_three_minutes(source, tmp_path):
    config = tmp_path / "flakypipe.toml"
    config.write_text('key_pattern = "{branch}/{commit}/{run_id}/**"\n')
    warehouse = ["--warehouse", tmp_path / "warehouse"]
    started = time.perf_counter()
    subprocess.run(["flakypipe", "run", source, *warehouse, "--config", config], check=True)
    elapsed_s = time.perf_counter() - started
    print(f"\n{CASES:,} cases in {COMMITS * SHARDS:,} files through `flakypipe run`: {elapsed_s:.0f} s")
    outcomes = subprocess.check_output(["flakypipe", "table", "outcomes", *warehouse, "--format", "csv"], text=True)
    assert sum(int(row["results"]) for row in csv.DictReader(io.StringIO(outcomes))) == CASES
    assert elapsed_s <= 180
