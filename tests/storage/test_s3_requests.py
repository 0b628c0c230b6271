"""How many requests a read takes, and how many are under way at once."""

import threading
from contextlib import ExitStack
from datetime import date
from hashlib import sha256

import pytest

from flakypipe.core.packages import Shard, buckets_of, make_shards
from flakypipe.errors import UnreadableObject
from flakypipe.storage import Entry, open_store, s3
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.warehouse import Snapshot, files
from tests.support.pipeline import START, publish_rows
from tests.support.s3_proxy import proxied

KEYS = [str(number) for number in range(40)]


@pytest.fixture
def behind(bucket, s3_endpoint, monkeypatch):
    """Gives a store of `keys`, each holding its name, behind a proxy that asks `fault_for` about every request."""
    direct = open_store(bucket)

    def store(fault_for, *keys):
        for key in keys:
            direct.client.put_object(Bucket=direct.bucket, Key=key, Body=key.encode())
        monkeypatch.setenv("AWS_ENDPOINT_URL", stack.enter_context(proxied(s3_endpoint, fault_for)).endpoint)
        return open_store(bucket)

    with ExitStack() as stack:
        yield store


def listed(keys, size=1):
    return [Entry(key, size, START, "") for key in keys]


def text_of(copy):
    with copy as file:
        return file.read_text()


def test_each_object_takes_one_request_and_many_are_in_flight(behind):
    methods, together = [], threading.Barrier(8, timeout=30)

    def wait_for_others(method, _path):
        methods.append(method)
        together.wait()

    assert list(map(text_of, behind(wait_for_others, *KEYS).local_copies(listed(KEYS)))) == KEYS
    assert methods == ["GET"] * len(KEYS)


def test_an_empty_object_takes_none(behind):
    methods = []
    [copy] = behind(lambda method, _: methods.append(method)).local_copies(listed(["withdrawn"], size=0))
    assert (text_of(copy), methods) == ("", [])


def test_an_object_that_cannot_be_fetched_hides_no_other(behind):
    first, missing, last = behind(lambda *_: None, "1", "2").local_copies(listed(["1", "gone", "2"]))
    with pytest.raises(UnreadableObject, match="deleted after it was listed"):
        text_of(missing)
    assert (text_of(first), text_of(last)) == ("1", "2")


def test_an_answer_that_is_cut_short_is_fetched_again(behind):
    faults = ["cut short"]
    assert text_of(behind(lambda *_: faults.pop() if faults else None, "12").local_copy("12")) == "12"
    assert not faults


def test_a_large_object_is_not_held_in_memory(behind, monkeypatch):
    methods = []
    monkeypatch.setattr(s3, "_SMALL_BYTES", 1)
    assert text_of(behind(lambda method, _: methods.append(method), "12").local_copy("12")) == "12"
    assert methods.count("GET") == 2


def test_a_listing_of_several_pages_is_whole(behind):
    paths = []
    store = behind(lambda _, path: paths.append(path), *KEYS)
    store.client.meta.events.register("provide-client-params", lambda params, **_: params.update(MaxKeys=15))
    assert sorted(entry.key for entry in store.entries()) == sorted(KEYS)
    assert len(paths) == 3


@pytest.fixture
def large(bucket, monkeypatch):
    """A stored table of 40,000 tests in 20 row groups, of which a request takes no more than it needs."""
    monkeypatch.setattr(files, "_ROWS_PER_GROUP", 2000)
    monkeypatch.setattr(s3, "_TAIL_BYTES", 100)
    monkeypatch.setattr(s3, "_GAP_BYTES", 0)
    rows = [{"test_id": f"p{n % 500}.T::t{n}", "file": sha256(str(n).encode()).hexdigest()} for n in range(40_000)]
    return publish_rows(bucket, date(2026, 3, 1), {RULE_TESTS: rows})


def test_only_the_wanted_columns_and_row_groups_are_fetched(large, behind):
    def read(columns, part):
        snapshot, sizes = Snapshot(behind(lambda *_: None), large.release), []
        snapshot.store.client.meta.events.register(
            "after-call", lambda parsed, **_: sizes.append(parsed["ContentLength"])
        )
        return snapshot.of_shard(part).read(RULE_TESTS, columns), sum(sizes) / large.files(RULE_TESTS)[0].size

    (whole, _), (names, of_names), (tenth, of_tenth) = (
        read(None, Shard()),
        read(["test_id"], Shard()),
        read(None, make_shards(10)[3]),
    )
    assert names["test_id"] == whole["test_id"]
    assert tenth == whole.filter(make_shards(10)[3].holds(buckets_of(whole["test_id"])))
    assert len(tenth) > 2000
    assert of_names < 0.2
    assert of_tenth < 0.2


def test_a_small_table_is_fetched_once_however_often_it_is_read(bucket, behind):
    draft, paths = publish_rows(bucket, date(2026, 3, 1), {RULE_TESTS: [{"test_id": "a"}]}), []
    snapshot = Snapshot(
        behind(lambda _, path: paths.append(path) or ("cut short" if len(paths) == 1 else None)), draft.release
    )
    assert [len(snapshot.read(RULE_TESTS, columns)) for columns in (None, ["variant"], None)] == [1, 1, 1]
    assert len(paths) == 2, "once, and once more because the first answer broke off"


def test_an_empty_file_is_called_damaged(bucket):
    draft = publish_rows(bucket, date(2026, 3, 1), {RULE_TESTS: [{"test_id": "a"}]})
    draft.store.write(draft.files(RULE_TESTS)[0].key, b"")
    with pytest.raises(files.DamagedFile, match="is damaged"):
        draft.read(RULE_TESTS)
