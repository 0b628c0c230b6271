"""Match failure messages against `infrastructure_patterns` in bounded time, for the nightly run and the gate."""

import logging
import re
from collections.abc import Iterable
from functools import lru_cache

from flakypipe.core.outcomes import Outcome

MAY_BE_INFRASTRUCTURE = (Outcome.FAILED, Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)

log = logging.getLogger(__name__)

# These limit the processor time for a message. Each overrun halves the limit, so that slow messages cannot hang a run.
_MOST_SECONDS = 0.5
_LEAST_SECONDS = 0.002
# RE2 accepts this syntax in a pattern, but gives it another meaning.
_OTHER_SYNTAX = re.compile(r"\{,|\[:|[^\x00-\x7f]")
# RE2's classes are ASCII, its \s is narrower, and its $ does not match before a last line break.
_OTHER_MEANING = re.compile(r"[^\x00-\x0a\x0c-\x1b\x20-\x7f]|\n\Z")
# Python reads these characters as plain text, but `regex` reads them as a fuzzy match or a POSIX class.
_TO_ESCAPE = re.compile(r"(\\N\{|\\.|\{\d*,?\d*\})|\{|(?<=\[):", re.DOTALL)


def is_infrastructure(message: str, patterns: Iterable[str]) -> bool:
    """Say whether any pattern, in Python's syntax, is found in the masked message. A timeout counts as no match."""
    return any(_compiled(pattern).is_in(message) for pattern in patterns)


class _Pattern:
    """A pattern uses RE2, which takes linear time, where RE2 agrees with Python. Else it backtracks, with a timeout."""

    def __init__(self, text: str) -> None:
        import re2
        import regex

        re.compile(text)  # Python decides which patterns are valid, and raises its own error.
        self.text, self.seconds = text, _MOST_SECONDS
        self.backtracking = regex.compile(_TO_ESCAPE.sub(lambda match: match[1] or f"\\{match[0]}", text))
        options = re2.Options()
        options.log_errors = False
        try:
            self.linear = None if _OTHER_SYNTAX.search(text) else re2.compile(text.encode(), options)
        except re2.error:
            self.linear = None

    def is_in(self, message: str) -> bool:
        if not self.linear or _OTHER_MEANING.search(message):
            try:
                return bool(self.backtracking.search(message, timeout=self.seconds))
            except (TimeoutError, MemoryError):
                self._note_overrun()
        return bool(self.linear and self.linear.search(message.encode(errors="replace")))

    def _note_overrun(self) -> None:
        if self.seconds == _MOST_SECONDS and not self.linear:
            log.warning(
                f"Setting infrastructure_patterns: '{self.text}' is too slow on some messages, which stay failures. "
                "Write it without nested repeats, or without look-arounds and back-references."
            )
        self.seconds = max(self.seconds / 2, _LEAST_SECONDS)


_compiled = lru_cache(maxsize=None)(_Pattern)
