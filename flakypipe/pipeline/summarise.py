"""Order the commits, and fold the results that are new into verdicts."""

import logging

from flakypipe.core.text import counted
from flakypipe.history.ordering import visible_batches
from flakypipe.history.summaries import Meaning
from flakypipe.history.updating import kept_summaries, plan_folds, to_frame
from flakypipe.pipeline.context import Context, run_tasks
from flakypipe.pipeline.intake.sightings import update_heirs
from flakypipe.tables.store import READ_RESULTS
from flakypipe.warehouse.counted import counted_batches, counted_commits

log = logging.getLogger("flakypipe")


def summarise(context: Context) -> None:
    draft, settings = context.draft, context.settings
    as_of = draft.release.as_of
    commits = to_frame(counted_commits(draft))
    batches = visible_batches(to_frame(counted_batches(draft, READ_RESULTS)), commits, settings.main_branch, as_of)
    if len(batches) and not batches["is_history"].any():
        busiest = batches.groupby("branch")["rows"].sum().idxmax()
        draft.note(f"No result is on branch {settings.main_branch}. If {busiest} is the main line, set main_branch.")
    meaning = Meaning(settings.aliases, settings.infrastructure_patterns, settings.publish_messages)
    folds, results = plan_folds(context.base, draft, batches, commits, update_heirs(context, batches), meaning)
    log.info("%-9s %s to fold", "classify", counted(results, "result"))
    written = run_tasks(context, folds)
    for table, kept in kept_summaries(context.base, draft, context.map).items():
        draft.set_files(table, [*kept, *(file for files in written for file in files[table.name])])
