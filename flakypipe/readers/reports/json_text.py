"""Parse JSON documents and streams of JSON lines, whole or cut short."""

import json
import re
from collections.abc import Iterator
from typing import Any

from flakypipe.errors import InputError
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.report import Report

Json = dict[str, Any]

_LINE = re.compile(r"[^\r\n]+")
_OBJECT = re.compile(r"^[ \t]*\{\s*\"", re.MULTILINE)
_ARRAY = re.compile(r"^[ \t]*\[\s*\{", re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)


def document(text: str, report: Report) -> Json:
    """Return the first object in the text, even if it is cut short. Tools print banners around it."""
    value: Json = _first_value(text, _OBJECT.search(text), report)
    return value


def array(text: str, report: Report) -> list[Json]:
    """Return the first array of objects in the text, even if it is cut short."""
    return list(_first_value(text, _ARRAY.search(text), report))


def _first_value(text: str, opening: re.Match[str] | None, report: Report) -> Any:
    text = text[opening.start() if opening else 0 :].lstrip()
    try:
        return _decoded(text)
    except ValueError as error:
        from pydantic_core import from_json

        try:
            partial = from_json(text, allow_partial=True)
        except ValueError:
            raise InputError(f"It is not valid JSON: {error}.") from None
        report.mark_partial()
        return partial


def lines(text: str) -> Iterator[str]:
    if max(text.count("\n"), text.count("\r")) > limits.LINES:
        raise limits.PastLimit(limits.LINES, "lines")
    return (match[0] for match in _LINE.finditer(text))


def events(text: str, report: Report) -> Iterator[Json | str]:
    """Yield each non-blank line as a JSON object or, where it is not one, as text."""
    is_broken = False
    for line in lines(text):
        if not (line := line.strip()):
            continue
        try:
            event, is_broken = _decoded(line) if line.startswith("{") else line, False
        except ValueError:
            event, is_broken = line, True
        yield event
    if is_broken:  # The last line is an unfinished object.
        report.mark_partial()


def as_text(value: object) -> str:
    """Return a field of any type as text that can be stored."""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _decoded(text: str) -> Json:
    if len(text) > limits.JSON_VALUES and sum(map(text.count, ",[{")) > limits.JSON_VALUES:
        raise limits.PastLimit(limits.JSON_VALUES, "JSON values")
    try:
        value: Json = _DECODER.raw_decode(text)[0]
    except RecursionError:
        raise limits.PastLimit(limits.NESTING, "levels of nesting") from None
    return value
