"""How numbers, times and users' text appear on the page."""

from datetime import date

from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.core.signatures import is_withheld
from flakypipe.core.text import printable

_LONGEST_MESSAGE = 4000


def shown(text: str | None) -> str:
    """Never cut: any part of a name may be what tells it from its neighbours."""
    return printable(mask_id(text or ""))


def masked(text: str | None) -> str:
    """For messages and what may quote them: a release from before masking can still hold secrets."""
    if is_withheld(text := mask_text(text or "")):
        return ""
    lines = "\n".join(printable(line.rstrip().expandtabs(4)) for line in text.strip().splitlines())
    return lines if len(lines) <= _LONGEST_MESSAGE else f"{lines[:_LONGEST_MESSAGE]}… (failed_attempts has the rest)"


def number(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Never rounds to none or to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def day(when: date, as_of: date | None = None) -> str:
    """With no year if it is that of `as_of`."""
    return f"{when:%b} {when.day}" + ("" if as_of and as_of.year == when.year else f", {when.year}")
