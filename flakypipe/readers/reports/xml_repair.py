"""Mends what runners commonly get wrong in XML, such as the colour codes of a terminal and bare ampersands."""

import re
from collections.abc import Iterable

from flakypipe.core.text import decode
from flakypipe.errors import InputError
from flakypipe.readers.reports.report import Report

_PIECE = re.compile(rb"(?=<(?:testsuite|testcase|failure|error|system-out|system-err)[ >])")
_MOST_PIECES = 100_000
_DECLARATION = re.compile(r"\ufeff?<\?xml\s[^<>]{0,200}>")
_ILLEGAL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CDATA_OR_REFERENCE = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#10);)(?:#(\d{1,8});|#[xX]([0-9a-fA-F]{1,8});)?", re.DOTALL
)


def repaired(data: bytes, root_tags: Iterable[str], report: Report) -> str:
    """The text from its root on. A reference to an entity is left as plain text."""
    # Piece by piece, so that a stray byte in a log cannot change how the names around it are decoded.
    text = "".join(map(_text_of, _PIECE.split(data, maxsplit=_MOST_PIECES)))
    del data  # It may be large, and this is the only reference.
    start = re.search(rf"<(?:\w+:)?(?:{'|'.join(root_tags)})[\s/>]", text, re.IGNORECASE)
    if not start:
        raise InputError("It is not well-formed XML, and no test could be read from it.")
    if "<!ENTITY" in text[: start.start()]:
        report.note("It declares XML entities, which were not expanded.")
    # Starting at the root leaves out any DOCTYPE.
    text = _DECLARATION.sub("", text[start.start() :])
    text = _ILLEGAL_CHARACTER.sub("\ufffd", text)
    return _CDATA_OR_REFERENCE.sub(_legal_reference, text)


def _text_of(piece: bytes) -> str:
    # Captured output can be huge and binary, and little of it is kept.
    return piece.decode(errors="replace") if piece.startswith(b"<system-") else decode(piece)


def _legal_reference(match: re.Match[str]) -> str:
    if match[0] == "&":
        return "&amp;"
    if not match.lastindex:
        return match[0]
    code = int(match[1]) if match[1] else int(match[2], 16)
    is_legal = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code <= 0x10FFFF
    return f"&#{code};" if is_legal else "\ufffd"
