"""Whole runs on 3,000 uploads behind an S3 server that is 30 ms away, beside the same uploads in a folder."""

import re
import time
from collections import Counter
from datetime import timedelta

import pytest

from tests.support.environment import BIN
from tests.support.measure import measure
from tests.support.objects import junit
from tests.support.pipeline import START
from tests.support.s3 import copy_to
from tests.support.s3_proxy import proxied

pytestmark = pytest.mark.timeout(0)

UPLOADS, JOBS, TESTS, LATENCY_S = 3000, 10, 50, 0.03


def run(source, warehouse, log):
    """The cost of the whole run, and the seconds of its ingest."""
    with log.open("w") as stream:
        cost = measure(BIN / "flakypipe", "run", source, "--warehouse", warehouse, stderr=stream)
    ingest = re.search(r"ingest +done in ([\d.]+) s", log.read_text())
    return cost, ingest and float(ingest[1])


def test_uploads(cli, bucket, s3_endpoint, tmp_path, monkeypatch):
    for number in range(UPLOADS):
        commit, job = divmod(number, JOBS)
        cases = {f"test_{job}_{n}": "pass" if (commit + n) % 97 else "fail" for n in range(TESTS)}
        (tmp_path / "report.xml").write_text(junit(**cases))
        facts = (
            "--commit",
            f"{commit:03}c",
            "--branch",
            "main",
            "--time",
            (START + timedelta(hours=commit)).isoformat(),
        )
        assert cli("upload", tmp_path / "report.xml", "--to", tmp_path / "source", *facts).exit_code == 0
    for lock in list((tmp_path / "source").rglob("*.lock")):  # Only a folder needs them.
        lock.unlink()
    copy_to(tmp_path / "source", f"{bucket}/source")
    in_a_folder, from_folder = run(tmp_path / "source", tmp_path / "warehouse", tmp_path / "log")
    requests = Counter()

    def delay(_method, path):
        requests["source" if re.search(r"/source/|prefix=source", path) else "warehouse"] += 1
        time.sleep(LATENCY_S)

    with proxied(s3_endpoint, delay, page=1000) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        on_s3, from_s3 = run(f"{bucket}/source", f"{bucket}/warehouse", tmp_path / "log")
        of_load = requests.copy()
        idle, _ = run(f"{bucket}/source", f"{bucket}/warehouse", tmp_path / "log")
    print(f"\n>> folder: {in_a_folder}, ingest {from_folder} s\n>> S3: {on_s3}, ingest {from_s3} s, {dict(of_load)}")
    print(f">> nothing new: {idle}, {dict(requests - of_load)}")
    assert of_load["source"] <= 1.1 * UPLOADS
    assert (requests - of_load).total() <= 40
    assert from_s3 <= 2 * from_folder
