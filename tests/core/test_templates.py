import pytest

from flakypipe.core.signatures import as_stored, signature, symptom, withheld, wording
from flakypipe.core.templates import fits, templates


@pytest.mark.parametrize(
    ("seen", "template", "alike", "unlike"),
    [
        (["assert 7 == 8"], "assert 7 == 8", "assert 7 == 8", "assert 0 == 8"),
        (
            ["HTTP 503 after 91ms", "HTTP 503 after 8ms"],
            "HTTP 503 after #ms",
            "HTTP 503 after 1.5ms",
            "HTTP 404 after 8ms",
        ),
        (
            ["<Job at 0x7f3a> got 1000000"],
            "<Job at #> got 1000000",
            "<Job at 0xbeef> got 1000000",
            "<Job at 0x1> got 1000001",
        ),
        (
            [f"lock is held by {who}" for who in ("elm", "oak", "fir")],
            "lock is held by <*>",
            "lock is held by ash",
            "lock is lost by oak",
        ),
        (
            ["lock is held by elm", "lock is held by oak"],
            "lock is held by elm",
            "lock is held by elm",
            "lock is held by ash",
        ),
        ([f"KeyError: '{key}'" for key in "xyz"], "KeyError: 'x'", "KeyError: 'x'", "KeyError: 'w'"),
    ],
)
def test_only_what_was_seen_to_vary_is_masked(seen, template, alike, unlike):
    assert templates(dict.fromkeys(map(wording, seen), 1))[wording(seen[0])] == template
    assert fits(wording(alike), template)
    assert not fits(wording(unlike), template)


def test_one_odd_value_among_repeats_need_not_count_as_varying():
    assert set(templates({"got 7": 9, "got 0": 1}, values_to_vary=3).values()) == {"got 7", "got 0"}
    assert set(templates({"got 7": 1, "got 0": 1}, values_to_vary=3).values()) == {"got #"}


def test_a_template_of_many_masks_is_refused_without_backtracking():
    assert not fits("1" * 900 + "x", "#" * 60)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("java.io.IOException: No space left on device", "machine"),
        ("Device issue (Flash error?)", "machine"),
        ("adb: device 'emulator-5554' not found", "machine"),
        ("adb: no devices/emulators found", "machine"),
        ("Failed to launch the browser process", "machine"),
        ("curl: (6) Could not resolve host: example.org", "network"),
        ("ModuleNotFoundError: No module named 'docker'", "code"),
        ("AttributeError: 'NoneType' object has no attribute 'close'", ""),
        ("RuntimeError: Expected all tensors to be on the same device", ""),
        ("AssertionError: the disk icon is missing", ""),
    ],
)
def test_symptoms_survive_withholding(message, expected):
    assert symptom(signature(message)) == symptom(withheld(message)) == expected


def test_a_message_that_was_withheld_without_its_symptom_is_still_found():
    older = withheld("No space left").replace("; machine", "")
    assert as_stored("No space left", {older}) == older != withheld("No space left")
