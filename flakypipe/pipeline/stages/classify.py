"""Work out the verdicts, steps, patterns, labels and failures (rules 1 to 7)."""

from functools import partial

import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.config.night import RuleSettings
from flakypipe.core.packages import Shard
from flakypipe.history import CLOSED_TABLES, HISTORY_TABLES, MONTH_BITS
from flakypipe.history.months import Months, blocks_to_merge, first_open_month, month_bits, month_digests
from flakypipe.history.renames import presence_of, removed_tests, with_absences
from flakypipe.history.summaries import matched_settings
from flakypipe.history.timeline import Timeline
from flakypipe.history.totals import condense
from flakypipe.pipeline import method
from flakypipe.pipeline.checkpoints import Checkpoints, files_of
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.folding import fold_new_results
from flakypipe.pipeline.intake.consolidate import consolidate, keep_marks
from flakypipe.pipeline.stages import Stage
from flakypipe.pipeline.status.quarantine import listed_among
from flakypipe.tables.flakes import REMOVED_TESTS
from flakypipe.tables.inputs import CHANGES, DIAGNOSES, MARKS
from flakypipe.tables.judged import RULE_TESTS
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
    ACTIVITY,
    AUTHORS,
    COMMIT_NAMES,
    FIRST_AND_LAST_SEEN,
    INPUT_TABLES,
    NEW_VARIANTS,
    PATTERNS,
    PRESENCE,
    RULE_FAILURES,
    SEEN_BATCHES,
    SHARED_CLUSTERS,
    STREAKS,
)
from flakypipe.warehouse import Draft, Snapshot

_ENTRIES_SHOWN = 3


def classify(context: Context) -> None:
    consolidate(context.draft, context.settings)
    keep_marks(context.draft, context.settings)
    fold_new_results(context)

    months, base = _restore_months(context), context.base.only([*CLOSED_TABLES, RULE_FAILURES])
    context.in_shards(partial(condense_shard, base=base, months=months))
    # These tasks need all shards, but not each other.
    context.run([(task, Shard()) for task in (method.cluster_patterns, method.count_outcomes, _find_removed_tests)])
    context.in_shards(partial(method.label_tests, base=base, months=months, rules=context.settings.only(RuleSettings)))
    _merge_past_months(context)
    note_unmatched_settings(context.draft, context.settings)


def _restore_months(context: Context) -> Months:
    history, settings = Timeline.of(context.draft), context.settings.only(RuleSettings)
    rules, totals = Checkpoints(context, "rules"), Checkpoints(context, "totals")
    inputs = {month: (digest, settings) for month, digest in month_digests(history).items()}
    unchanged = rules.restore((EDGES, MONTHLY_TRANSITIONS, RULE_FAILURES), inputs)

    def before(month: str) -> list[str]:
        """Return the earlier months' keys. Totals replace reading those months, so they hold only while the keys do."""
        return [key for earlier, key in rules.keys.items() if earlier < month]

    # Late results still reach the open months, so the totals up to each of them are kept.
    open_from = first_open_month(history)
    months = sorted({open_from, *inputs})
    of_open = {month: before(month) for month in months if month >= open_from}
    lacking = of_open.keys() - totals.restore(CLOSED_TABLES, of_open)
    held = (month for month, key in totals.earlier_keys.items() if key == totals.key(before(month)))
    read_from = max((month for month in held if month <= min(lacking, default=months[-1])), default="")
    to_read = tuple(month for month in months if month >= read_from)
    return Months(frozenset(unchanged), open_from, read_from, to_read, frozenset(lacking))


def _merge_past_months(context: Context) -> None:
    blocks = blocks_to_merge(Timeline.of(context.draft))
    new = sorted(blocks.keys() - Checkpoints(context, "months").restore([MONTH_BITS], blocks))
    context.run([(partial(_merge_month, month), shard) for month in new for shard in context.shards])


def _merge_month(month: str, draft: Draft) -> None:
    draft.add(MONTH_BITS, month_bits(Timeline.of(draft), month), (month,))


def condense_shard(draft: Draft, base: Snapshot, months: Months) -> None:
    history = Timeline.of(draft)
    totals, streaks = (
        draft.read(table, files=files_of([months.read_from], base.files(table))) for table in CLOSED_TABLES
    )
    condensed = condense(history, totals, streaks, months)
    draft.add(STREAKS, condensed.streaks)
    draft.add(ACTIVITY, condensed.activity)
    presence = with_absences(presence_of(history, condensed.totals))
    draft.add(PRESENCE, pa.Table.from_pandas(presence, PRESENCE.schema, preserve_index=False))
    for (table, month), rows in condensed.closed.items():
        draft.add(table, rows, (month,))
    method.find_edges(draft, condensed, months)


def _find_removed_tests(draft: Draft) -> None:
    draft.add(REMOVED_TESTS, removed_tests(draft))


def note_unmatched_settings(draft: Draft, settings: Settings) -> None:
    matched = matched_settings(draft)
    for name, what in (("aliases", "no test"), ("infrastructure_patterns", "no failure")):
        _note(draft, name, [entry for entry in getattr(settings, name) if (name, entry) not in matched], what)
    for name in ("quarantine_force", "quarantine_forbid"):
        idle = getattr(settings, name)
        for tests in draft.batches(RULE_TESTS, ["test_id"]) if idle else ():
            idle = [entry for entry in idle if not listed_among(pa.table(tests), [entry]).any()]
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
        *(AUTHORS, COMMIT_TITLES, CHANGES, DIAGNOSES, MARKS, REJECTED_INPUTS),
        *(*HISTORY_TABLES, FIRST_AND_LAST_SEEN, SEEN_BATCHES, NEW_VARIANTS, FAILED_ATTEMPTS),
        *(*CLOSED_TABLES, STREAKS, ACTIVITY, PRESENCE, PATTERNS, SHARED_CLUSTERS),
        *(OUTCOMES, EDGES, MONTHLY_TRANSITIONS, PATTERN_CLUSTERS, RULE_TESTS, RULE_FAILURES, REMOVED_TESTS),
    ),
)
