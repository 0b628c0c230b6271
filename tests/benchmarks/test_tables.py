"""Rows a second on one core, for each table format, beside the cost of only parsing the Parquet."""

import time
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from flakypipe.config import Settings
from flakypipe.readers.chunks import Rows, SourceObject
from flakypipe.readers.objects import read_object

TESTS = 10_000


def results(count):
    random = np.random.default_rng(1)
    test, commit = np.arange(count) % TESTS, np.arange(count) // TESTS
    return pa.table(
        {
            "test_id": pa.array([f"module{n // 50}.Suite::test_case_{n}" for n in range(TESTS)]).take(test),
            "commit": pa.array([random.bytes(20).hex() for _ in range(commit[-1] + 1)]).take(commit),
            "timestamp": pa.array(1_772_323_200 + 600 * commit, pa.timestamp("s", "UTC")),
            "outcome": pa.array(["PASSED", "FAILED"]).take(random.binomial(1, 0.01, count)),
            "attempt": np.ones(count, np.int32),
            "duration_s": random.exponential(2, count).round(2),
        }
    )


def measure(name, count, read):
    start = time.process_time()
    assert read() == count
    print(f"\n{name}: {count / (time.process_time() - start) / 1e6:.1f} million rows a CPU second", end="")


def rows_in(file):
    chunks = read_object(SourceObject(file.name, datetime.now(UTC), file), Settings())
    return sum(len(chunk.rows) for chunk in chunks if isinstance(chunk, Rows))


def test_speed_of_each_format(tmp_path):
    table = results(5_000_000)
    parquet, csv, lines = tmp_path / "results.parquet", tmp_path / "results.csv", tmp_path / "results.jsonl"
    pq.write_table(table, parquet, compression="zstd")
    pyarrow.csv.write_csv(table[:1_000_000], csv)
    table[:1_000_000].to_pandas().to_json(lines, orient="records", lines=True, date_format="iso")
    batches = pq.ParquetFile(parquet).iter_batches(use_threads=False)
    measure("Parquet, pyarrow alone", len(table), lambda: sum(map(len, batches)))
    measure("Parquet", len(table), lambda: rows_in(parquet))
    measure("CSV", 1_000_000, lambda: rows_in(csv))
    measure("JSON Lines", 1_000_000, lambda: rows_in(lines))
