"""Parse durations, times and messages as runners write them. An unreadable value never loses a verdict."""

import math
import re
from datetime import UTC, datetime
from typing import Any

from flakypipe.core.privacy import mask_text
from flakypipe.readers.reports import limits

_CLOCK = re.compile(r"(?:(\d+)\.)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_ZONE_NAME = re.compile(r" ([A-Z]{2,5})$")
# The escape character is U+FFFD in a report that was repaired.
_COLOUR = re.compile("[\x1b\ufffd]\\[[0-9;]{0,20}[A-Za-z]")
# This pattern is matched against reversed text. No address is longer, or holds one of these characters.
_WORD = re.compile(r"""[^\s<>()"',;]{0,700}""")
# In seconds this epoch time is in the year 5138, and in milliseconds it is in 1973.
_SMALLEST_MILLISECONDS = 1e11


def seconds(value: Any) -> float | None:
    """Parse a duration, or any other number that cannot be negative, such as a count. Return None on failure."""
    try:
        number = float(value)
    except TypeError:
        return None
    except (ValueError, OverflowError):
        number = _spelled_seconds(str(value).strip())
    return number if 0.0 <= number < math.inf else None


def from_milliseconds(value: object) -> float | None:
    number = seconds(value)
    return None if number is None else number / 1000


def _spelled_seconds(text: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, rest = (float(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + rest
    # The last separator is the decimal one, as in 1,234.56 and 1.234,56 and 0,014.
    whole, *fraction = re.split(r"[.,](?=\d*$)", "".join(text.removesuffix("s").split()))
    try:
        return float(".".join([re.sub("[.,']", "", whole), *fraction]))
    except ValueError:
        return math.nan


def parse_time(value: object) -> datetime | None:
    """Parse an ISO 8601 or epoch time. Zone names other than UTC and GMT are ignored, as IST means several zones."""
    if not value:
        return None
    try:
        if isinstance(value, str) and "-" in value:
            text = _ZONE_NAME.sub(lambda zone: "Z" if zone[1] in ("UTC", "GMT") else "", value.strip())
            return datetime.fromisoformat(text)
        epoch = seconds(value) or 0
        return datetime.fromtimestamp(epoch / 1000 if epoch > _SMALLEST_MILLISECONDS else epoch, UTC) if epoch else None
    except (ValueError, OverflowError, OSError):
        return None


def in_utc(time: datetime) -> datetime:
    """A time with no zone is taken to be UTC."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def are_alike(message: str, other: str) -> bool:
    """Say whether two formats' messages may describe one failure. A format often adds the error's type or stack."""
    return _has_first_line_of(message, other) or _has_first_line_of(other, message)


def _has_first_line_of(message: str, other: str) -> bool:
    first_line = other.partition("\n")[0].strip()
    return bool(re.search(rf"(?<!\w){re.escape(first_line)}(?!\w)", message))


def short_message(text: str) -> str:
    """Mask a message, then cut it between words, because masking would miss half an address or half a secret."""
    longest_read = 4 * limits.MESSAGE_CHARACTERS
    is_truncated = len(text) > longest_read
    text = mask_text(without_colour(text[:longest_read]).encode(errors="replace").decode()).strip()
    if not is_truncated and len(text) <= limits.MESSAGE_CHARACTERS:
        return text
    backwards = text[: limits.MESSAGE_CHARACTERS - 2][::-1]
    return f"{_WORD.sub('', backwards, count=1)[::-1].rstrip()} …"
