"""Decide whether two failures of a test are the same. A different number in the message makes them different."""

import re
from collections.abc import Collection, Iterable, Sequence

from flakypipe.core.identity import split_id
from flakypipe.core.outcomes import NO_FAILURE
from flakypipe.core.signatures import as_stored, is_withheld, signature, wording
from flakypipe.readers.reports.folding import FoldedTest

_FRAME = re.compile(r"\s+(?:at|❯) ")  # noqa: RUF001
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def messages_of(test: FoldedTest) -> list[str]:
    """Return the distinct failure messages of all attempts. Some runners keep only the last message."""
    failed = (attempt for attempt in test.attempts if attempt.outcome not in NO_FAILURE)
    texts = (text for attempt in failed for text in (attempt.message, *attempt.further_messages))
    return list(dict.fromkeys(filter(signature, texts))) or [""]


def signatures_of(tests: Iterable[FoldedTest]) -> set[str]:
    return {signature(text) for test in tests for text in messages_of(test)}


def mentions(message: str, test_id: str) -> bool:
    """Say whether the message names the test, as the reason for a skip does where one test depends on another."""
    return bool(re.search(rf"(?<!\w){re.escape(split_id(test_id)[1] or test_id)}(?!\w)", message))


def are_among(messages: Iterable[str], at_base: Collection[str]) -> bool:
    """Say whether each message matches one at the base. A number may differ only if it varies at the base too."""
    return all(_is_among(message, at_base) for message in messages)


def _is_among(message: str, at_base: Collection[str]) -> bool:
    lines = _lines(message)
    if any(map(is_withheld, at_base)):
        # All that is known of a withheld message is its first line without the numbers.
        return lines == [signature(message)] and as_stored(lines[0], at_base) in at_base
    known = list(map(_lines, at_base))
    # A table of results may hold only the first line, without the explanation that is indented below it.
    if all(line[:1].isspace() for line in message.splitlines()[1:] if line) and lines[:1] in known:
        return True
    alike = [_NUMBER.findall(" ".join(other)) for other in known if _shape(other) == _shape(lines)]
    columns = zip(_NUMBER.findall(" ".join(lines)), *alike, strict=True)
    return bool(alike) and all(ours in theirs or len(set(theirs)) > 1 for ours, *theirs in columns)


def _lines(message: str) -> list[str]:
    """Return the lines to compare. Later stack frames and lines that were cut short can vary, so they are left out."""
    lines = message.splitlines()
    frames = [number for number, line in enumerate(lines) if _FRAME.match(line)]
    kept = (
        line for number, line in enumerate(lines) if number not in frames[1:] and not (number and line.endswith("…"))
    )
    return list(filter(None, map(wording, kept)))


def _shape(lines: Sequence[str]) -> list[str]:
    return [_NUMBER.sub("0", line) for line in lines]
