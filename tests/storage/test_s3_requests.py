"""How many requests a read takes, and how many are under way at once."""

import threading
from contextlib import ExitStack

import pytest

from flakypipe.errors import UnreadableObject
from flakypipe.storage import open_store, s3
from tests.support.s3_proxy import proxied

KEYS = [str(number) for number in range(40)]


@pytest.fixture
def behind(bucket, s3_endpoint, monkeypatch):
    """Gives a store of KEYS, each holding its name, behind a proxy that asks `fault_for` about every request."""
    direct = open_store(bucket)
    for key in KEYS:
        direct.swap(key, key.encode(), None)

    def store(fault_for):
        monkeypatch.setenv("AWS_ENDPOINT_URL", stack.enter_context(proxied(s3_endpoint, fault_for)).endpoint)
        return open_store(bucket)

    with ExitStack() as stack:
        yield store


def text_of(copy):
    with copy as file:
        return file.read_text()


def test_each_object_takes_one_request_and_many_are_in_flight(behind):
    methods, together = [], threading.Barrier(8, timeout=30)

    def wait_for_others(method, _path):
        methods.append(method)
        together.wait()

    assert list(map(text_of, behind(wait_for_others).local_copies(KEYS))) == KEYS
    assert methods == ["GET"] * len(KEYS)


def test_an_object_that_cannot_be_fetched_hides_no_other(behind):
    first, missing, last = behind(lambda *_: None).local_copies(["1", "gone", "2"])
    with pytest.raises(UnreadableObject, match="deleted after it was listed"):
        text_of(missing)
    assert (text_of(first), text_of(last)) == ("1", "2")


def test_an_answer_that_is_cut_short_is_fetched_again(behind):
    faults = ["cut short"]
    assert text_of(behind(lambda *_: faults.pop() if faults else None).local_copy("12")) == "12"
    assert not faults


def test_a_large_object_is_not_held_in_memory(behind, monkeypatch):
    methods = []
    monkeypatch.setattr(s3, "_SMALL_BYTES", 1)
    assert text_of(behind(lambda method, _: methods.append(method)).local_copy("12")) == "12"
    assert methods.count("GET") == 2
