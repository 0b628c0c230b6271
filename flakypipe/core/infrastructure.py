"""Matches failure messages against `infrastructure_patterns`, in bounded time, for the night and the gate alike."""

import logging
import re
from collections.abc import Iterable
from functools import lru_cache

from flakypipe.core.outcomes import Outcome

MAY_BE_INFRASTRUCTURE = (Outcome.FAILED, Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)

log = logging.getLogger(__name__)

# Processor time for one message. Each overrun halves it, so that many slow messages do not add up to a hang.
_MOST_SECONDS = 0.5
_LEAST_SECONDS = 0.002
# RE2 accepts these in a pattern, but means something else by them.
_OTHER_SYNTAX = re.compile(r"\{,|\[:|[^\x00-\x7f]")
# RE2's classes are ASCII, its \s is narrower, and its $ does not match before a last line break.
_OTHER_MEANING = re.compile(r"[^\x00-\x0a\x0c-\x1b\x20-\x7f]|\n\Z")
# Plain text to Python, but a fuzzy match or a POSIX class to `regex`.
_TO_ESCAPE = re.compile(r"(\\N\{|\\.|\{\d*,?\d*\})|\{|(?<=\[):", re.DOTALL)


def is_infrastructure(message: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern, in Python's syntax, is found in the masked message. One that runs out of time is not."""
    return any(_compiled(pattern).is_in(message) for pattern in patterns)


class _Pattern:
    """RE2 takes linear time, so it answers where it agrees with Python. The rest is backtracking, with a limit."""

    def __init__(self, text: str) -> None:
        import re2
        import regex

        re.compile(text)  # Python says what is a pattern, and raises its own error.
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
