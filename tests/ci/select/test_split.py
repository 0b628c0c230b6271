import json
import subprocess
import time

import numpy as np
import pytest

from flakypipe.ci.select.result import Pick, Selection, Split
from flakypipe.ci.select.splitting import divide
from flakypipe.errors import ConfigError
from flakypipe.tables.selection import SELECTION_ARRAYS
from tests.support.selection import publish_history

TESTS = {f"tests.test_{file}::test_{name}": "PPP" for file in "abcdef" for name in "xy"}


def picks_of(durations_by_file):
    return [
        Pick(f"tests.test_{file}::test_{number}", "", "pytest", "", "", None, duration)
        for file, durations in enumerate(durations_by_file)
        for number, duration in enumerate(durations)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_four_shards_differ_by_at_most_a_tenth_and_keep_files_whole(seed):
    random = np.random.default_rng(seed)
    picks = picks_of(random.lognormal(0, 1, random.integers(1, 30)) for _ in range(40))
    shard_of = divide(Selection(picks), Split(1, 4)).split.shard_of
    loads = np.bincount([shard_of[it.test_id] for it in picks], [it.expected_duration_s for it in picks])[1:]
    assert loads.max() <= 1.1 * loads.min()
    assert len({(test_id.partition("::")[0], shard) for test_id, shard in shard_of.items()}) == 40


def test_a_file_longer_than_a_shard_is_cut():
    shard_of = divide(Selection(picks_of([[1] * 90, [1] * 10])), Split(1, 4)).split.shard_of
    loads = np.bincount(list(shard_of.values()))[1:]
    assert loads.max() <= 1.1 * loads.min()


@pytest.mark.parametrize("text", ["0/4", "5/4", "2", "a/b", "1/0", "", "-1/2"])
def test_an_unclear_shard_is_refused(text):
    with pytest.raises(ConfigError, match="such as 2/4"):
        Split.parse(text)


def test_a_release_between_two_shards_changes_nothing(cli, tmp_path, monkeypatch):
    def shard(number):
        flags = ("--warehouse", tmp_path, "--split", f"{number}/2", "--format", "json")
        return [pick["test_id"] for pick in json.loads(cli("select", *flags).stdout)["picks"]]

    monkeypatch.chdir(tmp_path)
    snapshot = publish_history(tmp_path, TESTS, durations={name: 1 + at for at, name in enumerate(TESTS)})
    subprocess.run(["git", "init", "-q"], check=True)
    author = ("-c", "user.name=Dev", "-c", "user.email=dev@example.org")
    subprocess.run(["git", *author, "commit", "-qm", "Work", "--allow-empty"], check=True)
    first, second = shard(1), shard(2)
    assert sorted(first + second) == sorted(TESTS)
    time.sleep(1 - time.time() % 1)  # A commit's time is in whole seconds, so this waits for the next one.
    publish_history(tmp_path, TESTS, durations={name: 1 + at % 5 for at, name in enumerate(TESTS)})
    assert (shard(1), shard(2)) == (first, second)
    (tmp_path / snapshot.files(SELECTION_ARRAYS)[0].key).write_bytes(b"cut short")
    assert "cannot go on" in cli("select", "--warehouse", tmp_path, "--split", "1/2").stderr
