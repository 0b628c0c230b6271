"""Give `method.sql` its inputs and settings, and add its results to the draft."""

from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from flakypipe.config.night import RuleSettings
from flakypipe.core.outcomes import OWNERS
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.checkpoints import files_but
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.engines import PARTITION, Input, Script, Stored, View
from flakypipe.pipeline.engines.embedded import Embedded
from flakypipe.pipeline.intake.task import key_id
from flakypipe.pipeline.status.rates import DECIMALS, Z_95
from flakypipe.pipeline.traits import BANDS, extensions_of
from flakypipe.tables import judged
from flakypipe.tables.declaration import Table
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import UNFIXED
from flakypipe.tables.published import EDGES, MONTHLY_TRANSITIONS, OUTCOMES, PATTERN_CLUSTERS
from flakypipe.tables.store import ACTIVITY, AUTHORS, RULE_FAILURES, STREAKS
from flakypipe.warehouse import Snapshot

# With no sign that a month's rates differ at all, they are still taken to differ by this share of their mean.
_LEAST_SPREAD = 0.3
# These tables have files for each month, so that a night can keep those of months that did not change.
_MONTH_OF = {EDGES: "month", MONTHLY_TRANSITIONS: "month", RULE_FAILURES: "fixed_month", judged.FAILURES: "fixed_month"}


def apply_rules(context: Context, kept_months: Collection[str], first_month_read: str) -> None:
    """Rules 4 to 7."""
    draft = context.draft
    earlier = files_but(kept_months, context.base.files(RULE_FAILURES)) if first_month_read else []
    inputs = {
        **_stored(draft, STREAKS, ACTIVITY),
        "commits": _commits(draft),
        "results_by_day": Timeline.of(draft).results_by_day(),
        "owners": pa.table({"outcome": list(map(str, OWNERS)), "owner": list(map(str, OWNERS.values()))}),
        "earlier_failures": Stored(RULE_FAILURES, earlier),
    }
    tables = (EDGES, MONTHLY_TRANSITIONS, PATTERN_CLUSTERS, judged.RULE_TESTS, RULE_FAILURES, OUTCOMES)
    derive(context, tables, inputs, kept_months, first_month_read)


def judge_by_rule(context: Context, kept_months: Collection[str]) -> None:
    """Rule 8."""
    inputs = {**_stored(context.draft, RULE_FAILURES, judged.RULE_TESTS), "commits": _commits(context.draft)}
    derive(context, (judged.FAILURES, judged.TESTS, judged.SUSPECTS), inputs, kept_months)


def attribute_blame(context: Context) -> None:
    """Rule 9."""
    draft, changes = context.draft, context.draft.read(CHANGES, ["commit", "path"])
    paths = changes["path"].unique()
    extensions = pa.array(extensions_of(paths), pa.string()).take(pc.index_in(changes["path"], paths))
    bands = [
        {"band": band, "fewest": below + 1.0, "most": float(most)}
        for (_, below), (band, most) in pairwise(BANDS.items())
    ]
    inputs = {
        **_stored(draft, judged.SUSPECTS, AUTHORS),
        "commits": _commits(draft),
        "changes": changes.append_column("extension", extensions),
        "bands": pa.Table.from_pylist(bands),
    }
    derive(context, (judged.EXTENSION_ATTRIBUTION, judged.FILE_ATTRIBUTION, judged.AUTHOR_ATTRIBUTION), inputs)


def derive(
    context: Context,
    tables: Collection[Table],
    inputs: Mapping[str, Input],
    kept_months: Collection[str] = (),
    first_month_read: str = "",
) -> None:
    """Add the rows of each table's view to it, except those of kept months."""
    values: dict[str, Any] = context.settings.only(RuleSettings).model_dump() | {
        "first_month_read": first_month_read,
        "key_id": key_id(context.settings),
        "least_spread": _LEAST_SPREAD,
        "scale": 10.0**DECIMALS,
        "z": Z_95,
    }
    views = views_for([table.name for table in tables], inputs, values)
    script = Script(inputs, views, {table: _rows_to_write(table, kept_months) for table in tables})
    for table, written in context.engine().run_sql(script, context.draft.writer).items():
        context.draft.set_files(table, [*context.draft.files(table), *written])


def query(view: str, inputs: Mapping[str, pa.Table], rules: RuleSettings) -> pa.Table:
    """Compute one view within a task, from rows that are in memory."""
    with Embedded().database(inputs, views_for([view], inputs, rules.model_dump())) as db:
        return db.table(view).to_arrow_table()


def views_for(results: Collection[str], inputs: Collection[str], values: Mapping[str, str | float]) -> list[View]:
    """Return the views that lead from the inputs to the results. An input takes the place of a view of its name."""
    needed, views = set(results), list[View]()
    literals = {name: _literal(value) for name, value in values.items()}
    for view in reversed(_views()):
        if view.name in needed and view.name not in inputs:
            needed.update(source.name for source in view.query.find_all(exp.Table))
            views.insert(0, View(view.name, exp.replace_placeholders(view.query, **literals), view.is_reused))
    return views


@cache
def _views() -> list[View]:
    statements = sqlglot.parse(files("flakypipe.pipeline").joinpath("method.sql").read_text("utf-8"), "spark")
    return [
        View(each.this.name, each.expression, each.kind == "TABLE")
        for each in statements
        if isinstance(each, exp.Create)
    ]


def _literal(value: str | float) -> exp.Expr:
    """Both engines would read a number with a point as a decimal, and each rounds those in its own way."""
    return exp.cast(exp.convert(value), "double") if isinstance(value, float) else exp.convert(value)


def _rows_to_write(table: Table, kept_months: Collection[str]) -> exp.Expr:
    rows = exp.select("*").from_(table.name)
    if table not in _MONTH_OF:
        return rows
    month = exp.func("coalesce", exp.column(_MONTH_OF[table]), exp.convert(UNFIXED))
    rows = rows.select(exp.alias_(month, PARTITION))
    return rows.where(exp.not_(month.isin(*sorted(kept_months)))) if kept_months else rows


def _stored(snapshot: Snapshot, *tables: Table) -> dict[str, Input]:
    return {table.name: Stored(table, snapshot.files(table)) for table in tables}


def _commits(snapshot: Snapshot) -> pa.Table:
    commits = Timeline.of(snapshot).commits.select(["commit", "position", "time", "month"])
    return commits.append_column("is_in_window", pc.greater_equal(commits["time"], snapshot.release.window_starts_at))
