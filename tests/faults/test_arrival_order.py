"""The tables are a function of the stored input, the settings and the day, never of which nights happened to run."""

import random
import shutil
from collections import defaultdict
from datetime import timedelta

import pytest

from tests.support.pipeline import published_tables, run_pipeline, write_csv
from tests.support.random_history import AS_OF, random_history

FINAL_SETTINGS = {"aliases": {"g1::t0": "g0::t0"}}
EARLIER_SETTINGS = [{}, {"judge": "rule"}, {"main_branch": "topic/x"}, {"window_days": 7}, {"anonymization_key": "old"}]


def as_objects(history, draw):
    objects = defaultdict(list, {"commits.csv": history.commits, "changes.csv": history.changes})
    for row in history.results:
        objects[f"results/{row['timestamp'][:9]}-{draw.randrange(2)}.csv"].append(row)
    return objects


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)])
def test_any_arrival_gives_the_tables_of_one_run(tmp_path, seed):
    draw = random.Random(seed)
    objects = as_objects(random_history(seed), draw)
    for name, rows in objects.items():
        write_csv(tmp_path / "whole" / name, rows)
    expected = run_pipeline(tmp_path / "whole", tmp_path / "at-once", str(AS_OF), until="schedule", **FINAL_SETTINGS)

    source, names = tmp_path / "source", draw.sample(sorted(objects), len(objects))
    # The last night brings little, under unchanged settings, so that it reuses most of the night before.
    cut = draw.randrange(5, len(names) - 5)
    nights = [
        (names[:cut], draw.choice(EARLIER_SETTINGS)),
        (names[cut:-1], FINAL_SETTINGS),
        (names[-1:], FINAL_SETTINGS),
    ]
    wrong = draw.choice([name for name in names[:cut] if name.startswith("results/")])
    for night, (arrivals, settings) in enumerate(nights):
        for name in arrivals:
            write_csv(source / name, objects[name])
        if night == 0:
            write_csv(source / wrong, [row | {"outcome": "FAILED"} for row in objects[wrong]])
        elif night == 1:
            write_csv(source / wrong, objects[wrong])
            shutil.copytree(source / "results", source / "repeated")
        else:
            shutil.rmtree(source / "repeated")
            (source / wrong).unlink()
        day = AS_OF - timedelta(days=len(nights) - 1 - night)
        found = run_pipeline(source, tmp_path / "by-nights", str(day), **settings).draft

    assert published_tables(found) == published_tables(expected.draft)
