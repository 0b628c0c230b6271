"""Format numbers, times and users' text for the page."""

from datetime import date

from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.core.signatures import is_withheld
from flakypipe.core.text import printable

_LONGEST_MESSAGE = 4000


def shown(text: str | None) -> str:
    """Return a name masked and printable. It is never shortened, since any part may distinguish it from others."""
    return printable(mask_id(text or ""))


def masked(text: str | None) -> str:
    """Mask a message, or text that may quote one. A release made before masking can still hold secrets."""
    if is_withheld(text := mask_text(text or "")):
        return ""
    lines = "\n".join(printable(line.rstrip().expandtabs(4)) for line in text.strip().splitlines())
    return lines if len(lines) <= _LONGEST_MESSAGE else f"{lines[:_LONGEST_MESSAGE]}… (failed_attempts has the rest)"


def number(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Format a share as a percentage, without ever rounding it to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def day(when: date, as_of: date | None = None) -> str:
    """Format a date, leaving out the year if it is the year of `as_of`."""
    return f"{when:%b} {when.day}" + ("" if as_of and as_of.year == when.year else f", {when.year}")
