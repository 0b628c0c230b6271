import re

import pytest

from flakypipe.core.infrastructure import is_infrastructure

PATTERNS = [
    "(?i)no space left",
    r"(?<!expected )disk full(?! is)",
    r"(\w+) \1",
    r"^\w+ lost$",
    r"lost\Z",
    r"a{,2}b",
    r"runner\s\d",
    r"(?x) disk \s full",
    "lost{e}",
    r"[x[:foo:]ull",
    r"\bÉchec",
]
MESSAGES = [
    "No Space left",
    "disk full",
    "expected disk full",
    "very very slow",
    "nœud lost",
    "runner lost\n",
    "runner\v٣",
    "lost{e}",
    "aab",
    "un Échec \ud800",
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_means_what_it_means_in_python(pattern):
    expected = [bool(re.search(pattern, message)) for message in MESSAGES]
    assert any(expected)
    assert [is_infrastructure(message, [pattern]) for message in MESSAGES] == expected


@pytest.mark.parametrize("start", ["", "é"])
def test_nested_repeats_get_the_right_answer(start):
    assert not is_infrastructure(start + "a" * 5000 + "!", ["(a|aa)+$"])
    assert is_infrastructure(start + "a" * 5000 + "! a", ["(a|aa)+$"])


def test_a_slow_look_around_leaves_the_failure_a_failure_and_goes_on_working(caplog, monkeypatch):
    from flakypipe.core.infrastructure import log

    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    patterns = ["(?<!b)(a|aa)+$", "disk full"]
    assert not any(is_infrastructure("a" * length + "!", patterns) for length in range(100, 200))
    assert is_infrastructure("a" * 100 + "! disk full", patterns)
    assert is_infrastructure("aaa", patterns)
    assert caplog.text.count("is too slow") == 1
