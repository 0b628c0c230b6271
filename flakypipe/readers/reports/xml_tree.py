"""Parse XML into a tree that stays small: text is capped as it is read, and no entity is ever expanded.

Damage is repaired here, because lxml's recovery drops `&` from names and loses every document after the first.
"""

import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import IO
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from flakypipe.core.text import decode
from flakypipe.errors import InputError
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.report import Report

# No document can have this attribute. It marks the elements that were still open where the report was cut short.
CUT = " cut"

_SMALL_BYTES = 2 * limits.MIB
# ValueError and LookupError mean an encoding that expat lacks.
_PARSER_ERRORS = (expat.ExpatError, ValueError, LookupError)
_LONGEST_TEXT = 16_000
_TAGS_WITH_TEXT = frozenset(
    {"failure", "error", "skipped", "flakyfailure", "flakyerror", "rerunfailure", "rerunerror"}
    | {"stacktrace", "system-out", "message", "value", "text", "status", "name", "starttesttime"}
)

_SECTION = re.compile(rb"(?=<(?:testsuite|testcase|failure|error|system-out|system-err)[ >])")
_MOST_SECTIONS = 100_000
_DECLARATION = re.compile(r"\ufeff?<\?xml\s[^<>]{0,200}>")
_ILLEGAL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CDATA_OR_REFERENCE = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#10);)(?:#(\d{1,8});|#[xX]([0-9a-fA-F]{1,8});)?", re.DOTALL
)


class _NeedsRepair(Exception):
    """The parser stopped before the end of the input."""


def parse(stream: IO[bytes], root_tags: Iterable[str], report: Report) -> list[Element]:
    """Return the root of each document in the stream. Tags are in lower case, with no namespace prefix."""
    is_small = stream.seek(0, io.SEEK_END) <= _SMALL_BYTES
    stream.seek(0)
    if is_small and (root := _parse_small(stream.read())) is not None:
        return [root]
    stream.seek(0)
    top = Element("")
    try:
        is_whole = _build(top, iter(partial(stream.read, 4 * limits.MIB), b""))
    except _NeedsRepair:
        stream.seek(0)
        top = _parse_repaired(_repaired(stream.read(), root_tags, report), report)
    else:
        if not is_whole:
            report.mark_partial()
    return list(top)


def complete(parent: Element, tag: str) -> Iterator[Element]:
    return (element for element in parent.iter(tag) if element.get(CUT) is None)


def _parse_small(data: bytes) -> Element | None:
    """Build the tree wholly in C, or return None if it needs repair. Most reports are valid and need no cap."""
    builder = TreeBuilder()
    parser = _new_parser()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data, True)
    except (_NeedsRepair, *_PARSER_ERRORS):
        return None
    root = builder.close()
    level = [root]
    for _ in range(limits.NESTING):
        if any(tag != _plain_tag(tag) for tag in {element.tag for element in level}):
            for element in level:
                element.tag = _plain_tag(element.tag)
        if not (level := [child for parent in filter(len, level) for child in parent]):
            return root
    raise limits.PastLimit(limits.NESTING, "levels of nesting")


def _new_parser() -> expat.XMLParserType:
    def refuse_doctype(*_declaration: object) -> None:
        raise _NeedsRepair("a DOCTYPE")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    return parser


def _repaired(data: bytes, root_tags: Iterable[str], report: Report) -> str:
    """Return the repaired text from the root element on. A reference to an entity is left as plain text."""
    # The data is decoded in sections, so that a stray byte in a log cannot change the names around it.
    text = "".join(map(_text_of, _SECTION.split(data, maxsplit=_MOST_SECTIONS)))
    del data  # The data may be large, and this is the only reference.
    start = re.search(rf"<(?:\w+:)?(?:{'|'.join(root_tags)})[\s/>]", text, re.IGNORECASE)
    if not start:
        raise InputError("It is not well-formed XML, and no test could be read from it.")
    if "<!ENTITY" in text[: start.start()]:
        report.note("It declares XML entities, which were not expanded.")
    # Starting at the root leaves out any DOCTYPE.
    text = _DECLARATION.sub("", text[start.start() :])
    text = _ILLEGAL_CHARACTER.sub("\ufffd", text)
    return _CDATA_OR_REFERENCE.sub(_legal_reference, text)


def _text_of(section: bytes) -> str:
    # Captured output can be huge and binary, and little of it is kept.
    return section.decode(errors="replace") if section.startswith(b"<system-") else decode(section)


def _legal_reference(match: re.Match[str]) -> str:
    if match[0] == "&":
        return "&amp;"
    if not match.lastindex:
        return match[0]
    code = int(match[1]) if match[1] else int(match[2], 16)
    is_legal = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code <= 0x10FFFF
    return f"&#{code};" if is_legal else "\ufffd"


def _parse_repaired(text: str, report: Report) -> Element:
    step = 4 * limits.MIB
    chunks = (text[index : index + step] for index in range(0, len(text), step))
    top = Element("")
    try:
        # The wrapper allows several documents in one file, and text after them.
        _build(top, chunks, opening="<documents>")
    except _NeedsRepair as error:
        report.mark_partial(f"The XML is broken ({error}); the complete cases before that point were kept.")
    else:
        report.note("The XML was repaired: it has illegal characters, a wrong encoding or text outside its root.")
        if not len(top[0]) or top[0][-1].get(CUT) is not None:
            report.mark_partial()
    return top[0]


@lru_cache(maxsize=256)
def _plain_tag(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


def _build(top: Element, chunks: Iterable[bytes | str], opening: str = "") -> bool:
    """Grow the tree under `top`, and say whether the document ended properly."""
    parser = _new_parser()
    stack = [top]
    room = limits.XML_ELEMENTS

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal room
        tag = _plain_tag(tag)
        stack.append(SubElement(stack[-1], tag, attributes))
        if tag in _TAGS_WITH_TEXT:
            parser.CharacterDataHandler = keep_text
        room -= 1
        if room < 0:
            raise limits.PastLimit(limits.XML_ELEMENTS, "XML elements")
        if len(stack) > limits.NESTING:
            raise limits.PastLimit(limits.NESTING, "levels of nesting")

    def keep_text(text: str) -> None:
        element = stack[-1]
        kept = element.text or ""
        if len(kept) < _LONGEST_TEXT and element.tag in _TAGS_WITH_TEXT:
            element.text = kept + text[:_LONGEST_TEXT]

    def end(_tag: str) -> None:
        if stack.pop().tag in _TAGS_WITH_TEXT:
            parser.CharacterDataHandler = None

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    try:
        return _feed(parser, opening, chunks)
    finally:
        for element in stack:
            element.set(CUT, "")
        # The handlers and the parser refer to each other, which would keep the tree alive until a collection.
        parser.StartElementHandler = parser.EndElementHandler = parser.CharacterDataHandler = None


def _feed(parser: expat.XMLParserType, opening: str, chunks: Iterable[bytes | str]) -> bool:
    """Parse the chunks, and say whether the document ended properly."""
    fed = 0
    try:
        if opening:
            parser.Parse(opening)
        for chunk in chunks:
            parser.Parse(chunk)
            fed += len(chunk)
            # Expat scans an unfinished tag again with every chunk.
            if fed - parser.CurrentByteIndex > limits.XML_TAG_BYTES:
                raise limits.PastLimit(limits.XML_TAG_BYTES, "in one XML tag")
    except _PARSER_ERRORS as error:
        raise _NeedsRepair(str(error)) from None
    try:
        parser.Parse(b"", True)
    except expat.ExpatError:
        return False
    return True
