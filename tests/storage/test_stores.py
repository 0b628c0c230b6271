import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from flakypipe.errors import StorageError, WriteConflict
from flakypipe.storage import open_store


@pytest.fixture
def store(anywhere):
    return open_store(anywhere)


def test_what_is_written_is_listed_and_read(store):
    keys = ["a", "b/c d+e%20.csv", "b/ü/[f]*"]
    for key in keys:
        store.write(key, key.encode())
    assert sorted(entry.key for entry in store.entries()) == keys
    assert sorted(entry.key for entry in store.entries("b")) == keys[1:]
    assert [pickle.loads(pickle.dumps(store)).read(key).decode() for key in keys] == keys
    assert store.read("absent") is None


def test_a_replaced_object_has_a_new_version(store):
    store.write("a", b"one")
    [before] = store.entries()
    store.write("a", b"other")
    assert [entry.version for entry in store.entries()] != [before.version]


def test_a_failed_write_leaves_nothing(store):
    def write_half():
        with store.writing("a") as file:
            file.write_bytes(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert list(store.entries()) == []


def test_a_swap_needs_the_current_token(store):
    store.swap("a", b"one", None)
    _, token = store.read_versioned("a")
    store.swap("a", b"two", token)
    for stale in (None, token):
        with pytest.raises(WriteConflict):
            store.swap("a", b"three", stale)
    assert store.read("a") == b"two"


def test_of_many_swaps_on_a_folder_one_wins(tmp_path):
    store = open_store(str(tmp_path))
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(store.swap, "a", bytes([number]), None) for number in range(8)]
    [winner] = [number for number, attempt in enumerate(attempts) if attempt.exception() is None]
    assert store.read("a") == bytes([winner])


def test_an_unknown_scheme_is_refused():
    with pytest.raises(StorageError, match="neither a folder nor an s3:// address"):
        open_store("gs://bucket")
