import os
import shutil

import pytest

from flakypipe.errors import StorageError, UnreadableObject
from flakypipe.storage import open_store
from tests.support.s3_proxy import proxied


@pytest.fixture
def store(tmp_path):
    store = open_store(str(tmp_path / "store"))
    store.write("real/a.csv", b"a")
    open_store(str(tmp_path / "outside")).write("deep/b.csv", b"b")
    return store


def problems(store):
    return sorted((entry.key, entry.problem) for entry in store.entries())


def copy(store, key):
    with store.local_copy(key) as file:
        return file.read_bytes()


def test_a_linked_folder_is_listed_once_and_renames_nothing(store, tmp_path):
    for name, target in {"alias": "real", "one": "../outside", "two": "../outside", "z": "../outside/deep"}.items():
        (store.root / name).symlink_to(target)
    assert problems(store) == [("one/deep/b.csv", ""), ("real/a.csv", "")]
    assert copy(store, "one/deep/b.csv") == b"b"
    assert store.uri_of("one/deep/b.csv") == str(tmp_path / "outside/deep/b.csv")


@pytest.mark.parametrize(
    ("target", "cause"),
    [("odd", "back to itself"), (".", "back to itself"), ("../..", "back to itself"), ("gone", "link to nothing")],
)
def test_a_bad_link_is_listed_with_its_cause(store, target, cause):
    (store.root / "real/odd").symlink_to(target)
    good, (key, problem) = problems(store)
    assert (good, key) == (("real/a.csv", ""), "real/odd")
    assert cause in problem
    with pytest.raises(UnreadableObject):
        copy(store, key)


def test_a_pipe_is_never_opened(store):
    os.mkfifo(store.root / "pipe")
    assert "pipe" in dict(problems(store))["pipe"]
    with pytest.raises(UnreadableObject, match="pipe"):
        copy(store, "pipe")
    with pytest.raises(StorageError, match="pipe"):
        store.read("pipe")


def test_a_name_that_is_not_text_gets_a_key_that_is(store):
    (store.root / os.fsdecode(b"caf\xe9.csv")).touch()
    assert problems(store)[0] == ("caf\\xe9.csv", "Its name is not UTF-8. Rename it.")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
@pytest.mark.parametrize(("mode", "key"), [(0o000, "shut"), (0o400, "shut/c.csv")])
def test_a_shut_folder_hides_no_other(store, mode, key):
    store.write("shut/c.csv", b"c")
    (store.root / "shut").chmod(mode)
    found = dict(problems(store))
    (store.root / "shut").chmod(0o700)
    assert found.keys() == {"real/a.csv", key}
    assert "Permission denied" in found[key]


@pytest.mark.parametrize("link", ["tables", "real/linked"])
def test_nothing_is_deleted_through_a_link(store, tmp_path, link):
    (store.root / link).symlink_to(tmp_path / "outside")
    assert [entry.key for entry in store.own_entries()] == ["real/a.csv"]
    assert list(store.own_entries(link)) == []
    store.delete(f"{link}/deep/b.csv")
    assert (tmp_path / "outside/deep/b.csv").exists()


def test_a_vanished_object_is_its_own_fault(anywhere):
    store = open_store(anywhere)
    store.write("a", b"a")
    with pytest.raises(UnreadableObject, match="deleted after it was listed"):
        copy(store, "b")


def test_a_vanished_store_is_not_the_objects_fault(store, bucket):
    shutil.rmtree(store.root)
    for gone in (store, open_store(f"{bucket}-gone")):
        with pytest.raises(StorageError) as raised:
            copy(gone, "real/a.csv")
        assert not isinstance(raised.value, UnreadableObject)


@pytest.mark.parametrize("storage_class", ["GLACIER", "DEEP_ARCHIVE"])
def test_an_archived_object_is_read_once_it_is_restored(bucket, storage_class):
    store = open_store(bucket)
    store.client.put_object(Bucket=store.bucket, Key="old", Body=b"a", StorageClass=storage_class)
    with pytest.raises(UnreadableObject, match="archived"):
        copy(store, "old")
    store.client.restore_object(Bucket=store.bucket, Key="old", RestoreRequest={"Days": 1})
    assert copy(store, "old") == b"a"


@pytest.mark.parametrize(("fault", "kind"), [("denied", UnreadableObject), ("expired", StorageError)])
def test_a_forbidden_object_is_told_from_expired_keys(bucket, s3_endpoint, monkeypatch, fault, kind):
    with proxied(s3_endpoint, lambda *_: fault) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        with pytest.raises(StorageError) as raised:
            copy(open_store(bucket), "a")
    assert raised.type is kind
