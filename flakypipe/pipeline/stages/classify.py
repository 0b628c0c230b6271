"""Rules 1 to 7: verdicts, steps, patterns, labels and failures."""

from flakypipe.config import Settings
from flakypipe.history import HISTORY_TABLES
from flakypipe.history.frames import HistoryFrames
from flakypipe.history.summaries import matched_settings
from flakypipe.pipeline import method
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.consolidate import consolidate
from flakypipe.pipeline.intake.marks import keep_marks
from flakypipe.pipeline.judge.identity import departures_of
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.standing.quarantine import listed_among
from flakypipe.pipeline.summarise import summarise
from flakypipe.tables.flakes import DEPARTURES
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.marks import MARKS
from flakypipe.tables.news import COMMIT_TITLES
from flakypipe.tables.published import (
    EDGES,
    FAILED_ATTEMPTS,
    MONTHLY_TRANSITIONS,
    OUTCOMES,
    PATTERN_CLUSTERS,
    REJECTED_INPUTS,
)
from flakypipe.tables.store import (
    ABANDONED_COMMITS,
    AUTHORS,
    COMMIT_NAMES,
    HEIRS,
    INPUT_TABLES,
    RULE_FAILURES,
    SIGHTED_BATCHES,
    SIGHTINGS,
)
from flakypipe.warehouse import Draft

_ENTRIES_SHOWN = 3


def classify(context: Context) -> None:
    consolidate(context.draft, context.settings)
    keep_marks(context.draft, context.settings)
    summarise(context)

    frames, rules, window_start = context.frames(), context.settings, context.draft.release.window_start
    history = HistoryFrames(frames.read)
    commits, activity = history.commits(), history.activity()
    with frames.cached(method.steps(history.streaks())) as steps, frames.cached(method.edges(steps, commits)) as edges:
        patterns = method.window_patterns(edges, window_start)
        frames.write(EDGES, edges)
        frames.write_all(
            {
                RULE_FAILURES: method.with_rule_cause(method.failures(steps, commits), edges, activity, rules),
                RULE_TESTS: method.rule_tests(activity, patterns, window_start, rules),
                MONTHLY_TRANSITIONS: method.monthly_transitions(steps),
                PATTERN_CLUSTERS: method.pattern_clusters(patterns),
                OUTCOMES: method.outcomes(history.results_by_day()),
            }
        )
    context.draft.put(DEPARTURES, departures_of(context.draft))
    note_idle_settings(context.draft, context.settings)


def note_idle_settings(draft: Draft, settings: Settings) -> None:
    matched = matched_settings(draft)
    for name, what in (("aliases", "no test"), ("infrastructure_patterns", "no failure")):
        _note(draft, name, [entry for entry in getattr(settings, name) if (name, entry) not in matched], what)
    tests = draft.read(RULE_TESTS, ["test_id"])
    for name in ("quarantine_force", "quarantine_forbid"):
        idle = [entry for entry in getattr(settings, name) if not listed_among(tests, [entry]).any()]
        _note(draft, name, idle, "no test of the window")


def _note(draft: Draft, setting: str, entries: list[str], what: str) -> None:
    if entries:
        more = f" and {len(entries) - _ENTRIES_SHOWN:,} more" if entries[_ENTRIES_SHOWN:] else ""
        draft.note(f"In the setting {setting}, {what} matches {', '.join(entries[:_ENTRIES_SHOWN])}{more}.")


STAGE = Stage(
    "classify",
    classify,
    reads=(*INPUT_TABLES, COMMIT_NAMES, ABANDONED_COMMITS),
    writes=(
        *(AUTHORS, COMMIT_TITLES, CHANGES, MARKS, REJECTED_INPUTS),
        *(*HISTORY_TABLES, SIGHTINGS, SIGHTED_BATCHES, HEIRS, FAILED_ATTEMPTS),
        *(OUTCOMES, EDGES, MONTHLY_TRANSITIONS, PATTERN_CLUSTERS, RULE_TESTS, RULE_FAILURES, DEPARTURES),
    ),
)
