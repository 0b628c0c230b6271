"""From GitHub's artifacts to a report in three commands. Run with: pytest tests/benchmarks/test_first_day.py -s"""

import os
import random
import subprocess
import sys
import time
from datetime import timedelta

from flakypipe.tables.news import EVENTS
from flakypipe.tables.published import OUTCOMES
from flakypipe.warehouse import Warehouse
from tests.support.github import START, TOKEN, StandIn, junit, sha

DAYS, RUNS, TESTS = 90, 500, 200
VARIANTS = ("ubuntu-3.11", "ubuntu-3.12", "macos-3.12", "windows-3.12")


def test_90_days_and_2000_artifacts(tmp_path):
    chance = random.Random(0)
    with StandIn().started() as github:
        for number in range(RUNS):
            run = github.run(sha(number), START + timedelta(days=DAYS * number / RUNS), f"Change it (#{number})")
            for variant in VARIANTS:
                outcomes = {f"tests.test_part{n // 10}::test_{n}": None for n in range(TESTS)}
                outcomes |= {
                    f"tests.test_part{n}::test_{n}0": "TimeoutError" for n in range(5, 10) if chance.random() < 0.03
                }
                outcomes |= {f"tests.test_part0::test_{n}": "assert 3 == 4" for n in range(5) if number >= 490}
                github.artifact(run, f"test-results-{variant}", {"junit.xml": junit(outcomes)})
        variables = os.environ | {"GITHUB_API_URL": github.url, "GITHUB_TOKEN": TOKEN}
        importing = "import-github acme/shop --to source"
        for command in (
            importing,
            "run source --warehouse warehouse",
            "report --warehouse warehouse --out site",
            importing,
        ):
            started, requests = time.perf_counter(), len(github.api_log)
            subprocess.run(
                [sys.executable, "-m", "flakypipe", *command.split()], cwd=tmp_path, env=variables, check=True
            )
            print(
                f"== {command}: {time.perf_counter() - started:.1f} s, {len(github.api_log) - requests:,} API requests"
            )

    snapshot = Warehouse(str(tmp_path / "warehouse")).published()
    assert sum(snapshot.read(OUTCOMES)["results"].to_pylist()) == RUNS * len(VARIANTS) * TESTS
    assert (
        sum(text.startswith(f"Commit {sha(490)} broke 5 tests") for text in snapshot.read(EVENTS)["text"].to_pylist())
        == 1
    )
    assert "<b>5</b> tests are broken now" in (tmp_path / "site/index.html").read_text(encoding="utf-8")
