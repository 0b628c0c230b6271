"""One history, run on three nights: early; with later data and an author erased; and under a new key."""

import random
import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest

from flakypipe.core.privacy import Anonymizer
from tests.support.pipeline import KEY, START, results_of, run_pipeline, write_csv

COMMITS, HOURS_APART = 80, 16
AUTHORS = [f"dev{number}@example.org" for number in range(8)]
CUT = START + timedelta(days=36)
READING = {"aliases": {"old_name": "renamed"}, "infrastructure_patterns": ["runner lost"]}


def spelled_results():
    def passing_but(changes):
        return [changes.get(number, "P") for number in range(COMMITS)]

    histories = {
        "app.cart.total": passing_but({20: "FFF", 21: "F", 22: "F", 23: "F", 24: "F"}),
        "retried": passing_but({5: "FP", 9: "FP", 30: "PF"}),
        "old_name": "PPPF",
        "renamed": "...." + "PF" + "P" * (COMMITS - 6),
    }
    rows = results_of(histories, START + timedelta(minutes=5), HOURS_APART, variant="", branch="main", file="")
    return [{**row, "message": "secret of eve@example.org" * (row["outcome"] != "PASSED")} for row in rows]


def random_results():
    """Runs overlap later commits, and reruns come up to weeks late."""
    draw = random.Random(1)
    for number in range(COMMITS):
        for test_id, variant in [(f"random{n}", variant) for n in range(6) for variant in ("linux", "mac")]:
            for commit, branch in ((f"c{number}", "main"), (f"pull{number}", "topic")):
                for _ in range(draw.choice([0, 1, 1, 1, 2] if branch == "main" else [0, 0, 0, 2])):
                    hours = number * HOURS_APART + draw.choice([1, 1, 1, 2, 20, 500])
                    outcome = draw.choices(["PASSED", "FAILED", "FLAKY", "SKIPPED"], [20, 6, 1, 1])[0]
                    yield {
                        "test_id": test_id,
                        "variant": variant,
                        "commit": commit,
                        "branch": branch,
                        "timestamp": (START + timedelta(hours=hours, seconds=draw.randrange(60))).isoformat(),
                        "outcome": outcome,
                        "file": f"tests/{test_id}{'_moved' * (number > 40)}.py",
                        "message": "" if outcome == "PASSED" else draw.choice(["timed out", "no", "no", "runner lost"]),
                    }


def write_source(source):
    """Returns the later rows, by the file they belong in."""
    times = [(START + timedelta(hours=number * HOURS_APART)).isoformat() for number in range(COMMITS)]
    commits = [{"commit": f"c{n}", "timestamp": time, "author": AUTHORS[n % 8]} for n, time in enumerate(times)]
    paths = {
        n: ["src/cart.py"] if n == 20 else ["src/other.py", f"docs/a.{'md' if n % 9 else 'eve'}"] for n in range(80)
    }
    write_csv(source / "changes.csv", [{"commit": f"c{n}", "path": path} for n in paths for path in paths[n]])
    tables = {"commits": commits, "results": [*spelled_results(), *random_results()]}
    for name, rows in tables.items():
        write_csv(source / f"{name}.csv", [row for row in rows if row["timestamp"] < CUT.isoformat()])
    return tables


@pytest.fixture(scope="session")
def nights(tmp_path_factory):
    """.early, .later and .rotated are the warehouse after each night, to read or to copy."""
    root = tmp_path_factory.mktemp("nights")
    source, warehouse = root / "source", root / "warehouse"
    erased, new_key = AUTHORS[3], "the next key"

    def night(name, **settings):
        run_pipeline(source, warehouse, **READING, **settings)
        return shutil.copytree(warehouse, root / name)

    tables = write_source(source)
    early = night("early")
    for name, rows in tables.items():
        write_csv(source / f"later-{name}.csv", [row for row in rows if row["timestamp"] >= CUT.isoformat()])
    later = night("later", judge="rule", erased_authors=[Anonymizer(KEY).pseudonym(erased)])
    (source / "commits.csv").unlink()
    erased_anew = [Anonymizer(new_key).pseudonym(erased)]
    rotated = night("rotated", judge="rule", anonymization_key=new_key, erased_authors=erased_anew)
    return SimpleNamespace(
        early=early, later=later, rotated=rotated, erased=erased, new_key=new_key, authors=AUTHORS, **tables
    )


@pytest.fixture(scope="session")
def export_of():
    from flakypipe.config import Settings
    from flakypipe.exports.dataset.export import build_export
    from flakypipe.warehouse import Warehouse

    def build(warehouse, profile="shareable", **settings):
        choices = Settings(**READING, dataset_profile=profile, **settings)
        return build_export(Warehouse(str(warehouse)).published(), choices)

    return build


@pytest.fixture(scope="session")
def sound(nights, export_of):
    """The shareable export of the early night."""
    return export_of(nights.early)


@pytest.fixture(scope="session")
def rows_by_key():
    """A task's rows over all splits, by commit, or by test, variant and commit."""

    def read(export, task):
        rows = (row for table in export.tables[task].values() for row in table.to_pylist())
        return {
            (row["test_id"], row["variant"], row["commit"]) if "test_id" in row else row["commit"]: row for row in rows
        }

    return read
