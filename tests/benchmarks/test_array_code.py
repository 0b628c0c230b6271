"""The fold is array code, not DataFrame code. This measures whether that pays."""

import sys
import time

import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from flakypipe.config import Settings
from flakypipe.core.outcomes import CONTRADICT_A_PASS, Outcome
from flakypipe.pipeline.folding import fold_new_results
from flakypipe.pipeline.intake.consolidate import consolidate
from flakypipe.tables.store import READ_RESULTS
from tests.support.environment import shared
from tests.support.measure import measure
from tests.support.pipeline import run_pipeline

pytestmark = pytest.mark.timeout(0)


def verdicts(results):
    """Rule 3 alone. The fold also gives durations, messages, collisions and the order of attempts."""
    present = F.collect_set("outcome")
    is_contradicted = F.array_contains(present, "PASSED") & F.arrays_overlap(
        present, F.lit(list(map(str, CONTRADICT_A_PASS)))
    )
    first_present = F.coalesce(*(F.when(F.array_contains(present, str(each)), str(each)) for each in Outcome))
    return results.groupBy("test_id", "variant", "commit").agg(
        F.when(is_contradicted, "FLAKY").otherwise(first_present)
    )


def test_folding_on_arrays_beats_an_aggregate(spark, tmp_path):
    measure(sys.executable, shared("tools/simulate.py"), tmp_path, "--tests", 30_000)
    context = run_pipeline(tmp_path / "source", tmp_path / "warehouse", until="ingest", engine="spark")
    stored = [context.draft.store.uri_of(file.key) for file in context.draft.files(READ_RESULTS)]
    consolidate(context.draft, Settings())

    session, started = SparkSession(spark), time.perf_counter()
    fold_new_results(context)
    folded = time.perf_counter()
    verdicts(session.read.parquet(*stored)).write.format("noop").mode("overwrite").save()
    on_arrays, as_frames = folded - started, time.perf_counter() - folded

    results = context.draft.count(READ_RESULTS)
    print(f"\n>> {results:,} results: {on_arrays:.1f} s on arrays, {as_frames:.1f} s as DataFrames")
    assert on_arrays < as_frames
