"""Ingest from an S3 server that is 30 ms away, beside the same objects in a folder."""

import time
from collections import Counter

from flakypipe.storage import open_store
from tests.support.pipeline import results_of, run_pipeline, write_csv
from tests.support.s3 import copy_to
from tests.support.s3_proxy import proxied

OBJECTS, TESTS, LATENCY_S = 3000, 50, 0.03


def test_many_small_objects(spark, bucket, s3_endpoint, tmp_path, monkeypatch):
    rows = results_of({f"test{number}": "P" * OBJECTS for number in range(TESTS)})
    for number in range(OBJECTS):
        write_csv(tmp_path / f"source/{number}.csv", rows[number::OBJECTS])
    copy_to(tmp_path / "source", f"{bucket}/source")
    requests, seconds = Counter(), {}

    def delay(method, _path):
        requests[method] += 1
        time.sleep(LATENCY_S)

    with proxied(s3_endpoint, delay, page=1000) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        for name, source in {"warming up": tmp_path, "folder": tmp_path, "s3": bucket}.items():
            start = time.perf_counter()
            run_pipeline(open_store(f"{source}/source").uri, tmp_path / name, until="ingest")
            seconds[name] = round(time.perf_counter() - start, 1)
    print(f"\n{seconds}, {dict(requests)}")
    assert requests.total() <= 1.1 * OBJECTS
