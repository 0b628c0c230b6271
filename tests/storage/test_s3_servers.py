"""Answers that S3 and compatible servers give, and the test server does not."""

import pytest

from flakypipe.ci.upload.sending import put_once
from flakypipe.errors import StorageError, WriteConflict
from flakypipe.storage import open_store, s3
from tests.support.s3_proxy import proxied


@pytest.fixture
def contended(bucket, s3_endpoint, monkeypatch):
    """A store whose next puts get the answers in `faults`, and that may not read."""
    faults = []
    monkeypatch.setattr(s3, "_PAUSES_AFTER_409_S", (0, 0, 0))

    def fault_for(method, _path):
        return (faults.pop() if faults else None) if method == "PUT" else "denied"

    direct = open_store(bucket)
    direct.write("taken", b"first")
    with proxied(s3_endpoint, fault_for) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield open_store(bucket), faults, direct


@pytest.mark.parametrize(("key", "is_stored", "content"), [("new", True, b"ours"), ("taken", False, b"first")])
def test_a_409_is_retried_until_the_server_decides(contended, key, is_stored, content):
    store, faults, direct = contended
    faults += ["contended"] * 3
    assert put_once(store, key, b"ours") is is_stored
    assert direct.read(key) == content


def test_a_409_on_a_replacement_is_no_lost_race(contended):
    store, faults, direct = contended
    faults += ["contended"]
    store.swap("taken", b"ours", direct.read_versioned("taken")[1])
    assert direct.read("taken") == b"ours"


def test_endless_409s_never_mean_already_there(contended):
    store, faults, _ = contended
    faults += ["contended"] * 4
    with pytest.raises(StorageError, match="ConditionalRequestConflict"):
        put_once(store, "new", b"ours")


def test_a_compatible_server_is_sent_no_checksum_header(bucket):
    store, headers = open_store(bucket), []
    store.client.meta.events.register("before-send", lambda request, **_: headers.extend(request.headers))
    store.swap("a", b"a", None)
    store.write("in parts", bytes(9 * 2**20))
    with store.local_copy("a"):
        assert headers
        assert [name for name in headers if "checksum" in name.lower() or "trailer" in name.lower()] == []


def test_a_server_that_ignores_conditions_overwrites_nothing(bucket):
    def drop_conditions(params, **_):
        params.pop("IfMatch", None)
        params.pop("IfNoneMatch", None)

    store = open_store(bucket)
    store.client.meta.events.register("before-parameter-build.s3.PutObject", drop_conditions)
    assert [put_once(store, "a", data) for data in (b"first", b"second")] == [True, False]
    with pytest.raises(WriteConflict):
        store.swap("a", b"third", '"stale"')
    assert store.read("a") == b"first"


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "no scheme"), ("AWS_PROFILE", "absent"), ("AWS_DEFAULT_REGION", "a b")]
)
def test_a_mistyped_connection_is_explained(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(StorageError, match=value):
        open_store("s3://bucket").delta_options()
