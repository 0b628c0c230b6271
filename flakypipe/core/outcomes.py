"""Define the eight outcomes, who owns each, and how several results fold into one verdict (rule 3)."""

from collections.abc import Iterable
from enum import StrEnum


class Outcome(StrEnum):
    """An outcome says how a test ended. The members are in order of precedence: a verdict is the first one present."""

    FLAKY = "FLAKY"
    PASSED = "PASSED"
    FAILED = "FAILED"
    FAILED_TO_BUILD = "FAILED_TO_BUILD"
    ABORTED_BY_TOOL = "ABORTED_BY_TOOL"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    PENDING = "PENDING"
    SKIPPED = "SKIPPED"


OWNERS = {
    Outcome.FAILED: "development",
    Outcome.FLAKY: "development",
    Outcome.FAILED_TO_BUILD: "development",
    Outcome.ABORTED_BY_TOOL: "development",
    Outcome.INTERNAL_ERROR: "infrastructure",
    Outcome.PENDING: "infrastructure",
}
NOT_STARTED = [outcome for outcome, owner in OWNERS.items() if owner == "infrastructure"]

# Each outcome has one letter, for strips such as "PPFFP".
LETTERS = dict(zip(Outcome, "~PFBTI?S", strict=True))

# Together with a pass on the same commit, these outcomes make the verdict FLAKY.
CONTRADICT_A_PASS = (Outcome.FAILED, Outcome.ABORTED_BY_TOOL)
PASSING = (Outcome.PASSED, Outcome.FLAKY)
NO_FAILURE = (*PASSING, Outcome.SKIPPED)
UNFINISHED = (Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)
# One failure after a pass on the same commit is a flake. This many, and no pass since, are a break from outside.
FAILURES_OF_OUTSIDE_BREAK = 2


def fold(outcomes: Iterable[Outcome]) -> Outcome:
    """Return the verdict of one test on one commit."""
    present = set(outcomes)
    if Outcome.PASSED in present and present.intersection(CONTRADICT_A_PASS):
        return Outcome.FLAKY
    return next(outcome for outcome in Outcome if outcome in present)


def fold_same_named(tests: Iterable[Iterable[Outcome]]) -> Outcome:
    """Return the verdict of distinct tests or configurations that share a name. None counts as another's retry."""
    verdicts = list(map(fold, tests))
    return fold([verdict for verdict in verdicts if verdict not in NO_FAILURE] or verdicts)
