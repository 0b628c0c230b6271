"""Say how each project stands. It reads the judged tables with Arrow, and starts no Spark query."""

from collections.abc import Sequence
from datetime import UTC, datetime, time

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.analysis.latest_runs import recent_blocks
from flakypipe.analysis.projects import project_status
from flakypipe.stages.context import Context
from flakypipe.tables.columns import TEST
from flakypipe.tables.declaration import Table
from flakypipe.tables.judged import FAILURES, TESTS
from flakypipe.tables.projects import PROJECT_STATUS
from flakypipe.tables.store import INCIDENTS, TIMELINE, VERDICT_BITS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.files import projected, read_batches

_OF_FAILURES = ("first_failed_commit", "first_failed_at", "fixed_commit", "cause", "p_breakage", "breakage_id")


def assess_projects(context: Context) -> None:
    draft = context.draft
    window_start = datetime.combine(draft.release.window_start, time(), UTC)
    commits = draft.read(TIMELINE, is_history=True).sort_by("position")
    failures = draft.read(FAILURES, [*TEST, *_OF_FAILURES])
    is_recent = pc.greater_equal(failures["first_failed_at"], window_start)
    rows = project_status(
        context.settings.projects,
        draft.read(TESTS, [*TEST, "file", "status", "last_result_at"]),
        commits,
        _of_recent_blocks(draft, commits, VERDICT_BITS, ["ran", "passing", "failed"]),
        _of_recent_blocks(draft, commits, INCIDENTS, ["slot", "verdict"]),
        failures.append_column("is_recent", is_recent).filter(pc.or_(is_recent, failures["fixed_commit"].is_null())),
        pc.sum(pc.greater_equal(commits["time"], window_start), min_count=0).as_py(),
    )
    draft.put(PROJECT_STATUS, rows)
    for name in rows.filter(pc.equal(rows["tests"], 0))["project"].to_pylist() if context.settings.projects else ():
        draft.note(f"No test matches the patterns of the project {name}.")


def _of_recent_blocks(draft: Snapshot, commits: pa.Table, table: Table, columns: Sequence[str]) -> pa.Table:
    blocks, schema = recent_blocks(commits), projected(table, [*TEST, "block", *columns])
    writers = set(commits.filter(pc.is_in(commits["block"], blocks))["summarised_by"].to_pylist())
    files = (file for file in draft.files(table) if file.written_by in writers)
    batches = (batch for file in files for batch in read_batches(draft.store, file.key, schema))
    return pa.Table.from_batches((batch.filter(pc.is_in(batch["block"], blocks)) for batch in batches), schema)
