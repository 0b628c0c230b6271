"""A webhook on loopback."""

import json
from types import SimpleNamespace

import pytest

from tests.support.github import serving


@pytest.fixture
def webhook(monkeypatch):
    """`.url` is for Apprise. `.got` has the messages taken, each with its `path`; those under `.down` get a 500."""
    monkeypatch.setattr("flakypipe.exports.notify._PAUSES_S", (0,))
    hook = SimpleNamespace(got=[], down=set(), refused=0)

    def answer(request):
        if request.path in hook.down:
            hook.refused += 1
            return 500, {}, {}
        hook.got.append(json.loads(request.body) | {"path": request.path})
        return 200, {}, {}

    with serving(answer) as url:
        hook.url = url.replace("http", "json")
        yield hook
