"""Declare the data set's three tasks. Each field says what it is for and in what form it may be shared."""

from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from flakypipe.core.signatures import HINTS
from flakypipe.core.symptoms import SYMPTOMS
from flakypipe.tables.declaration import FLAG, LONG, NUMBER, TEXT, TIME, Column, Table
from flakypipe.tables.judged import CAUSES

Profile = Literal["shareable", "internal"]

SPLITS = ("train", "validation", "test")
RECENT_DAYS = 30
RARE = "(rare)"
EXPORT_PSEUDONYM_PATTERN = "x[0-9a-f]{20}"


@dataclass(frozen=True, kw_only=True)
class Field(Column):
    role: Literal["id", "feature", "label", "weight"]
    # A band is the power of two at or below the value.
    shared_as: Literal["itself", "pseudonym", "band"] = "itself"
    only_in: Profile | None = None


@dataclass(frozen=True)
class Task:
    name: str
    question: str
    grain: str
    moment: str
    key: tuple[str, ...]
    all_fields: tuple[Field, ...]

    def fields(self, profile: Profile) -> tuple[Field, ...]:
        return tuple(field for field in (*self.all_fields, _REPOSITORY) if field.only_in in (None, profile))

    def table(self, profile: Profile) -> Table:
        return Table(self.name, self.grain, self.fields(profile), key=self.key, is_published=False)


def _id(name: str, description: str, **options: Any) -> Field:
    return Field(name, TEXT, description, role="id", shared_as="pseudonym", **options)


def _feature(name: str, kind: pa.DataType, description: str, **options: Any) -> Field:
    return Field(name, kind, description, role="feature", **options)


def _count(name: str, description: str, **options: Any) -> Field:
    return _feature(name, LONG, description, at_least=0, shared_as="band", **options)


_REPOSITORY = _id("repository", "The warehouse that the row came from, which tells concatenated exports apart.")

_TEST = (
    _id("test_id", "The test."),
    _id("variant", "Its platform or configuration."),
    _id("test_file", "The file that holds it, by the first result that named one.", is_optional=True),
)

# Traits are all that a shareable row shows of its commit and that the repository shows too. Earlier ones have priority.
TRAITS = (
    _count("files", "How many files the commit changed.", is_optional=True),
    _feature("extensions", TEXT, "The changed files' extensions, sorted, with commas between.", is_optional=True),
    _feature(
        "author_pool",
        TEXT,
        "Stands for all authors with about as many earlier commits as this one's.",
        is_optional=True,
        shared_as="pseudonym",
        only_in="shareable",
    ),
    Field("month", TEXT, "The commit's month, such as `2026-03`.", role="id", is_optional=True),
)
TRAIT_NAMES = [field.name for field in TRAITS]

_COMMIT = (
    _id("commit", "The commit."),
    Field("committed_at", TIME, "The commit's time.", role="id", only_in="internal"),
    *TRAITS,
    _count("folders", "How many folders the changed files are in.", is_optional=True, only_in="internal"),
    _count(
        "source_files",
        "Those of its files that are no tests, prose or lock files.",
        is_optional=True,
        only_in="internal",
    ),
    _count("project_failures", "Failures of any test in the day before the commit."),
)

_RECENTLY = f"in the last {RECENT_DAYS} days"
_PAST = (
    # The number of passes grows with every commit, so it would reveal the row's date.
    _count("passes", "How often the test has passed.", only_in="internal"),
    _count("recent_failures", f"Commits on which it failed {_RECENTLY}, whether or not it then passed."),
    _feature(
        "recent_failure_share",
        NUMBER,
        "`recent_failures` as a share of those and its recent passes.",
        at_least=0,
        at_most=1,
        shared_as="band",
    ),
    _count("recent_flakes", f"Commits of any branch on which it both failed and passed {_RECENTLY}."),
    _count("recent_transitions", f"How often it went from passing to failing or back {_RECENTLY}."),
    _count("recent_variant_failures", "`recent_failures` of its other variants, summed."),
    _count("failed_in_a_row", "Commits on which it has failed since it last passed."),
    _count("passes_since_failure", "Passes since it last failed; null with no recent failure.", is_optional=True),
    _feature(
        "is_touched", FLAG, "The commit changed a file that is named like it.", is_optional=True, only_in="internal"
    ),
    _feature("is_in_title", FLAG, "The commit's title has a word of its id.", is_optional=True, only_in="internal"),
    _feature(
        "is_reached",
        FLAG,
        "The commit changed a file that it uses or imports; null where no earlier record of dependencies tells.",
        is_optional=True,
        only_in="internal",
    ),
)


def _label(meaning: str) -> tuple[Field, ...]:
    return (
        Field("label", FLAG, meaning, role="label"),
        Field(
            "label_confidence",
            NUMBER,
            "The chance that `label` is right, in steps of 0.05; null where the rule judge decided.",
            role="label",
            is_optional=True,
            at_least=0.5,
            at_most=1,
        ),
        Field(
            "label_source",
            TEXT,
            "`reruns` if reruns on the same commit confirm `label`, else `computed` by the pipeline.",
            role="label",
            allowed=("computed", "reruns"),
        ),
    )


FAILURES_TASK = Task(
    "failures",
    "Is this failure real?",
    "test and commit on which it failed before any pass",
    "its first failing result",
    ("test_id", "variant", "commit"),
    (
        *_TEST,
        *_COMMIT,
        *_PAST,
        _count("tests_failing", "Other tests that have failed on this commit so far."),
        _count("tests_newly_failing", "Those of `tests_failing` that had been passing."),
        _count("variants_failing", "Those of `tests_failing` that are variants of this test."),
        _count("variants_passing", "Other variants of this test that have passed on this commit so far."),
        _count("flakes_with_message", "Those of `recent_flakes` that had this message's signature."),
        _feature(
            "hint", TEXT, "The usual cause of flakes that the message points to.", allowed=HINTS, is_optional=True
        ),
        _feature(
            "symptom", TEXT, "The kind of trouble that the message points to.", allowed=SYMPTOMS, is_optional=True
        ),
        _feature(
            "is_new_message",
            FLAG,
            "It has never failed with this message's signature before, on any branch; null with no message.",
            is_optional=True,
        ),
        *_label("It is a real breakage."),
        Field("cause", TEXT, "What the judge calls it.", role="label", allowed=CAUSES),
        Field(
            "rule_cause",
            TEXT,
            "What the transition rule calls it, with hindsight: a baseline.",
            role="label",
            allowed=("breakage", "flake"),
        ),
    ),
)

COMMIT_BREAKS_TASK = Task(
    "commit_breaks",
    "Will this commit break something?",
    "commit of the main line",
    "the commit, before any test ran on it",
    ("commit",),
    (*_COMMIT, *_label("It caused a breakage.")),
)

TEST_BREAKS_TASK = Task(
    "test_breaks",
    "Will this test break on this commit?",
    "test and commit that ran it; every positive and a sample of the negatives",
    COMMIT_BREAKS_TASK.moment,
    FAILURES_TASK.key,
    (
        *_TEST,
        *_COMMIT,
        *_PAST,
        *_label("It had been passing, and a real failure began here."),
        Field("weight", NUMBER, "How many rows this one stands for.", role="weight", at_least=1),
    ),
)

TASKS = (FAILURES_TASK, COMMIT_BREAKS_TASK, TEST_BREAKS_TASK)
