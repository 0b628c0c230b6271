"""Give `method.sql` its inputs and settings, and add its results to the draft. All of it runs within tasks."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config.night import RuleSettings
from flakypipe.core.outcomes import OWNERS
from flakypipe.errors import EngineError
from flakypipe.history.months import Months
from flakypipe.history.timeline import Timeline
from flakypipe.history.totals import Condensed
from flakypipe.pipeline.checkpoints import add_by_month, files_but, files_of
from flakypipe.pipeline.status.rates import DECIMALS, Z_95
from flakypipe.pipeline.traits import BANDS, extensions_of
from flakypipe.tables import judged
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS, OUTCOMES, PATTERN_CLUSTERS
from flakypipe.tables.store import ACTIVITY, AUTHORS, PATTERNS, RULE_FAILURES, SHARED_CLUSTERS, STREAKS
from flakypipe.warehouse import Draft, Snapshot

# Even with no sign that a month's rates differ, they are taken to differ by `least_spread` times their mean.
_CONSTANTS = {"least_spread": 0.3, "scale": 10.0**DECIMALS, "z": Z_95}
# These tables have files for each month, so that a night can keep those of months that did not change.
_MONTH_OF = {EDGES: "month", MONTHLY_TRANSITIONS: "month", RULE_FAILURES: "fixed_month", judged.FAILURES: "fixed_month"}


def count_outcomes(draft: Draft) -> None:
    owners = pa.table({"outcome": list(map(str, OWNERS)), "owner": list(map(str, OWNERS.values()))})
    derive(draft, [OUTCOMES], {"results_by_day": Timeline.of(draft).results_by_day(), "owners": owners})


def find_edges(shard: Draft, condensed: Condensed, months: Months) -> None:
    """Find the edges of rule 4, and the patterns of rule 5."""
    unread = [month for month in months.unchanged if months.open_from <= month < months.read_from]
    inputs = _commits(shard) | {
        "streaks": condensed.streaks,
        "months_without_failure": condensed.quiet_months,
        "earlier_edges": shard.read(EDGES, files=files_of(unread, shard.files(EDGES))),
    }
    derive(shard, [EDGES, MONTHLY_TRANSITIONS, PATTERNS], inputs, months.unchanged, first_month_read=months.read_from)


def cluster_patterns(draft: Draft) -> None:
    """Find the clusters of rule 5."""
    derive(draft, [PATTERN_CLUSTERS, SHARED_CLUSTERS], _stored(draft, PATTERNS))


def label_tests(shard: Draft, base: Snapshot, months: Months, rules: RuleSettings) -> None:
    """Label the tests by rule 6, and find their failures by rule 7."""
    earlier = files_but(months.unchanged, base.files(RULE_FAILURES)) if months.read_from else []
    inputs = _stored(shard, STREAKS, ACTIVITY, PATTERNS, SHARED_CLUSTERS) | _commits(shard)
    inputs["earlier_failures"] = shard.read(RULE_FAILURES, files=earlier)
    values = rules.model_dump() | {"first_month_read": months.read_from}
    derive(shard, [judged.RULE_TESTS, RULE_FAILURES], inputs, months.unchanged, **values)


def judge_by_rule(shard: Draft, kept_months: Collection[str]) -> None:
    """Give each failure its cause, culprit and breakage by rules 7 and 8."""
    inputs = _stored(shard, RULE_FAILURES, judged.RULE_TESTS)
    derive(shard, [judged.FAILURES, judged.TESTS], inputs | _commits(shard), kept_months)


def blame_by_rule(draft: Draft) -> None:
    """Find the suspects of rule 8."""
    derive(draft, [judged.SUSPECTS], _stored(draft, RULE_FAILURES) | _commits(draft))


def attribute_blame(draft: Draft, key_id: str) -> None:
    """Attribute the blame to extensions, files and authors by rule 9."""
    changes = draft.read(CHANGES, ["commit", "path"])
    paths = changes["path"].unique()
    extensions = pa.array(extensions_of(paths), pa.string()).take(pc.index_in(changes["path"], paths))
    bands = [
        {"band": band, "fewest": below + 1.0, "most": float(most)}
        for (_, below), (band, most) in pairwise(BANDS.items())
    ]
    inputs = _stored(draft, judged.SUSPECTS, AUTHORS) | _commits(draft)
    inputs |= {"changes": changes.append_column("extension", extensions), "bands": pa.Table.from_pylist(bands)}
    tables = judged.EXTENSION_ATTRIBUTION, judged.FILE_ATTRIBUTION, judged.AUTHOR_ATTRIBUTION
    derive(draft, tables, inputs, key_id=key_id)


def derive(
    draft: Draft,
    tables: Collection[Table],
    inputs: Mapping[str, pa.Table],
    kept_months: Collection[str] = (),
    **values: object,
) -> None:
    """Add each table's rows, except those of kept months. Columns that only the model can fill are null."""
    for table, rows in zip(tables, query([table.name for table in tables], inputs, **values), strict=True):
        missing = (column for column in table.columns if column.name not in rows.column_names)
        nulls = {column.name: pa.nulls(len(rows), column.type) for column in missing if column.is_optional}
        whole = pa.table([*rows.columns, *nulls.values()], [*rows.column_names, *nulls])
        if table in _MONTH_OF:
            add_by_month(draft, table, whole, rows[_MONTH_OF[table]], kept_months)
        else:
            draft.add(table, whole)


def query(results: Collection[str], inputs: Mapping[str, pa.Table], **values: object) -> list[pa.Table]:
    """Run the statements that lead from the inputs to the results. An input takes the place of a table of its name."""
    needed, statements, known = set(results), list[str](), _CONSTANTS | values
    for name, statement in reversed(_statements().items()):
        if name in needed and name not in inputs:
            needed.update(re.findall(r"(?:FROM|JOIN) (\w+)", statement))
            statements.insert(0, statement)
    with _database().cursor() as db:
        db.execute("SET enable_progress_bar = false")
        for name, rows in inputs.items():
            db.register(name, rows)
        try:
            for statement in statements:
                db.execute(statement, {name: known[name] for name in re.findall(r"\$(\w+)", statement)})
            return [db.table(name).to_arrow_table() for name in results]
        except duckdb.OutOfMemoryException as error:
            raise EngineError("DuckDB ran out of memory. Free some, or lower tests_per_task.") from error


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """DuckDB gets one thread and never spills to disk, since a task has one core and is sized to fit in memory."""
    return duckdb.connect(config={"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False})


@cache
def _statements() -> dict[str, str]:
    """Return the statements by name. They create temporary objects, so that tasks in one process stay apart."""
    script = files("flakypipe.pipeline").joinpath("method.sql").read_text("utf-8")
    return {name: f"CREATE TEMP {rest}" for rest, name in re.findall(r"(?ms)^CREATE (\w+ (\w+) AS.*?;)$", script)}


def _stored(snapshot: Snapshot, *tables: Table) -> dict[str, pa.Table]:
    return {table.name: snapshot.read_own(table) for table in tables}


def _commits(snapshot: Snapshot) -> dict[str, pa.Table]:
    commits = Timeline.of(snapshot).commits.select(["commit", "position", "time", "month"])
    is_in_window = pc.greater_equal(commits["time"], snapshot.release.window_starts_at)
    return {"commits": commits.append_column("is_in_window", is_in_window)}
