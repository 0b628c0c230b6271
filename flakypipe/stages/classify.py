"""Rules 1 to 7: verdicts, steps, patterns, labels and failures."""

from flakypipe.analysis.failures import failures, with_rule_cause
from flakypipe.analysis.labels import is_in_window, rule_tests
from flakypipe.analysis.outcomes import outcomes
from flakypipe.analysis.patterns import pattern_clusters, patterns
from flakypipe.analysis.steps import edges, history_bits, monthly_transitions, streaks
from flakypipe.stages.consolidate import consolidate
from flakypipe.stages.context import Context
from flakypipe.stages.idle_settings import note_idle_settings
from flakypipe.stages.summarise import summarise
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS, OUTCOMES, PATTERN_CLUSTERS
from flakypipe.tables.store import BLOCK_OUTCOMES, RULE_FAILURES, TIMELINE, VERDICT_BITS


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
