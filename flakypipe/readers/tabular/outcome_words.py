"""The words that tables use for outcomes."""

import re
import unicodedata
from collections.abc import Mapping

from flakypipe.model.outcomes import Outcome

# Only words with one meaning. 0, 1, true, false and "cancelled" are for the outcome_words setting to explain.
_SYNONYMS = {
    Outcome.PASSED: ("pass", "passing", "ok", "success", "successful", "succeeded"),
    Outcome.FAILED: ("fail", "failing", "failure", "not ok", "error", "errored"),
    Outcome.FLAKY: ("flake", "flakey"),
    Outcome.FAILED_TO_BUILD: ("build failed", "build failure", "build error"),
    Outcome.ABORTED_BY_TOOL: ("timeout", "timed out"),
    Outcome.SKIPPED: ("skip", "ignored", "disabled", "xfail", "xfailed"),
}


class OutcomeWords:
    def __init__(self, extra: Mapping[str, Outcome]) -> None:
        usual = {word: outcome for outcome in Outcome for word in (outcome.value, *_SYNONYMS.get(outcome, ()))}
        self._outcomes = {_plain(word): outcome.value for words in (usual, extra) for word, outcome in words.items()}

    def outcome(self, word: str) -> str | None:
        return self._outcomes.get(_plain(word))


def _plain(word: str) -> str:
    without_colour = re.sub(r"\x1b\[[\d;]*m", "", unicodedata.normalize("NFKC", word[:100]))
    return re.sub(r"\s|(?<=[a-z])[_.-]", "", without_colour.lower())
