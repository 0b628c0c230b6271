"""Rules 1 to 7: verdicts, steps, patterns, labels and failures."""

from flakypipe.config import Settings
from flakypipe.history.packing import BLOCK_OUTCOMES, SETTING_MATCHES, TIMELINE, VERDICT_BITS
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.intake.consolidate import consolidate
from flakypipe.pipeline.method import (
    edges,
    failures,
    history_bits,
    is_in_window,
    monthly_transitions,
    outcomes,
    pattern_clusters,
    patterns,
    rule_tests,
    streaks,
    with_rule_cause,
)
from flakypipe.pipeline.standing.quarantine import listed_among
from flakypipe.pipeline.summarise import summarise
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS, OUTCOMES, PATTERN_CLUSTERS
from flakypipe.tables.store import RULE_FAILURES
from flakypipe.warehouse import Draft

_ENTRIES_SHOWN = 3


def note_idle_settings(draft: Draft, settings: Settings) -> None:
    matched = {(row["setting"], row["entry"]) for row in draft.read(SETTING_MATCHES).to_pylist()}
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


def classify(context: Context) -> None:
    consolidate(context.draft, context.settings.anonymizer)
    summarise(context)
    frames, rules, window_start = context.frames(), context.settings, context.draft.release.window_start
    timeline = frames.read(TIMELINE, ["commit", "is_history", "position", "time", "month", "block"])
    history = history_bits(frames.read(VERDICT_BITS), timeline)
    with frames.cached(streaks(history)) as all_streaks, frames.cached(edges(all_streaks, timeline)) as all_edges:
        window_patterns = patterns(all_edges.where(is_in_window("committed_at", window_start)))
        frames.write(EDGES, all_edges)
        frames.write_all(
            {
                RULE_FAILURES: with_rule_cause(failures(all_streaks, timeline), all_edges, history, rules),
                RULE_TESTS: rule_tests(history, window_patterns, window_start, rules),
                MONTHLY_TRANSITIONS: monthly_transitions(all_streaks),
                PATTERN_CLUSTERS: pattern_clusters(window_patterns),
                OUTCOMES: outcomes(frames.read(BLOCK_OUTCOMES), timeline),
            }
        )
    note_idle_settings(context.draft, context.settings)
