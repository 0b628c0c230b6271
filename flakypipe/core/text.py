"""Decode text from files, and format text for people to read."""

import re

from flakypipe.core.privacy import mask_id

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    from bs4 import UnicodeDammit  # bs4 is slow to import, and most commands read no text file.

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def printable(text: str) -> str:
    """Escape control characters, so that a test's name cannot send commands to a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:,.{1 if 0 < seconds < 9.95 * size else 0}f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counted_tests(tests: int, on_variants: int) -> str:
    """The tables have a row for each test on each variant, and people count a test once."""
    return counted(tests, "test") + (f" ({on_variants:,} counting each variant)" if on_variants != tests else "")


def named(test_id: str, variant: str | None) -> str:
    """Format a test and its variant for people to read, with any secret masked."""
    return f"{mask_id(test_id)} [{mask_id(variant)}]" if variant else mask_id(test_id)
