"""How numbers, times, addresses and users' text appear on the page."""

from datetime import date
from urllib.parse import quote

from flakypipe.core.privacy import mask_text
from flakypipe.core.text import printable


def shown(text: str | None, most: int = 300) -> str:
    """The end of a long name is what tells it from its neighbours, so the middle goes."""
    text = printable(text or "")
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def masked(text: str | None, most: int = 300) -> str:
    """For messages and what may quote them: a release from before masking can still hold secrets."""
    return shown(mask_text(text or ""), most)


def number(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Never rounds to none or to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:,.{1 if 0 < seconds < 9.95 * size else 0}f} {unit}"


def day(when: date, as_of: date | None = None) -> str:
    """With no year if it is that of `as_of`."""
    return f"{when:%b} {when.day}" + ("" if as_of and as_of.year == when.year else f", {when.year}")


def address(template: str | None, **fields: str) -> str | None:
    """None if there is no template, or a field that it needs is empty."""
    if template is None:
        return None
    for name, value in fields.items():
        if f"{{{name}}}" in template and not value:
            return None
        template = template.replace(f"{{{name}}}", quote(value))
    return template
