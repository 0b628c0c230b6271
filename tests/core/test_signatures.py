import pytest

from flakypipe.core.signatures import hint, signature


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Timed out after 30.5 s", "Timed out after 7 s"),
        ("no <Worker at 0x7f3a2c>", "no <Worker at 0xDEADBEEF>"),
        ("job 6f1c2a9e-aaaa-4bbb-8ccc-0123456789ab lost", "job 00000000-1111-4222-8333-abcdefabcdef lost"),
        ("no file /tmp/pytest-of-ci/abcx/out.txt here", "no file /private/var/folders/zz/qq/out.txt here"),
        ("refused by 10.0.0.7:8080", "refused by 127.0.0.1:41"),
        ("\x1b[31mboom\x1b[0m\n  at Foo.java:3", "\r\n boom\r\n  at Bar.java:9"),
        ('Traceback (most recent call last):\n  File "a.py"\nKeyError: 3', "KeyError: 41"),
        ("no mail for ann@example.org", "no mail for bob@example.com"),
    ],
)
def test_occurrences_of_one_failure_share_a_signature(first, second):
    assert signature(first) == signature(second) != ""


def test_different_errors_keep_different_signatures():
    assert signature("KeyError: 'decade' in facade") == "KeyError: 'decade' in facade"
    assert signature("ValueError: 3") != signature("KeyError: 3")


def test_no_message_has_no_signature_and_a_huge_one_a_short_one():
    assert signature(" \n") == ""
    assert len(signature("word " * 1_000_000)) <= 200


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("TimeoutError: condition not met in 5 s", "waiting and sleeping"),
        ("selenium.common.exceptions.TimeoutException", "browser driver"),
        ("java.util.ConcurrentModificationException", "threads"),
        ("java.net.SocketTimeoutException: Read timed out", "network"),
        ("OSError: [Errno 24] Too many open files", "resources"),
        ("thread 'adds' panicked at src/lib.rs", ""),
        ("assert 1 == 2", ""),
    ],
)
def test_hints_name_the_usual_causes(message, expected):
    assert hint(message) == expected
