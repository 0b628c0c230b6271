"""Let a new variant inherit a test's history, as when `linux` becomes `linux/net8.0`.

Only results from reports are inherited. A table of results states its variants itself.
"""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import FIRST_AND_LAST_SEEN, NEW_VARIANT, NEW_VARIANTS

# Variants that first ran this soon after the first new one inherit too. A later one is a new configuration.
_AT_ONCE = timedelta(days=2)


def first_and_last_seen(seen: pa.Table) -> pa.Table:
    """Return one row for each test, with the earliest of its first results and the latest of its last."""

    def end(name: str, pick: str) -> pa.Table:
        columns = [f"{name}_at", f"{name}_commit"]
        in_order = seen.sort_by([(column, "ascending") for column in columns])
        picked = in_order.group_by(list(TEST), use_threads=False).aggregate([(column, pick) for column in columns])
        return picked.rename_columns({f"{column}_{pick}": column for column in columns})

    return end("first", "first").join(end("last", "last"), list(TEST)).select(FIRST_AND_LAST_SEEN.names)


def find_new_variants(seen: pa.Table) -> pa.Table:
    """Find the variants that are more specific than another of the test's, and began after its last commit."""
    later = seen.filter(pc.field("variant") != "").select([*TEST, "first_at", "first_commit"])
    pairs = seen.select([*TEST, "last_at", "last_commit"]).join(
        later.rename_columns({"variant": NEW_VARIANT}), "test_id", join_type="inner"
    )
    follows = (pc.field("last_at") < pc.field("first_at")) & (pc.field("last_commit") != pc.field("first_commit"))
    found: dict[tuple[str, str], list[dict[str, str]]] = {}
    for row in pairs.filter(follows).sort_by("first_at").to_pylist():
        if not row["variant"] or row[NEW_VARIANT].startswith(f"{row['variant']}/"):
            successors = found.setdefault((row["test_id"], row["variant"]), [])
            if not successors or row["first_at"] - successors[0]["first_at"] <= _AT_ONCE:
                successors.append(row)

    def newest_variants(test_id: str, variant: str) -> set[str]:
        successors = found.get((test_id, variant), [])
        return {name for successor in successors for name in newest_variants(test_id, successor[NEW_VARIANT])} or {
            variant
        }

    rows = sorted((*test, successor) for test in found for successor in newest_variants(*test))
    return pa.Table.from_pylist([dict(zip(NEW_VARIANTS.names, row, strict=True)) for row in rows], NEW_VARIANTS.schema)


def inherited(results: pa.Table, successors: pa.Table) -> pa.Table:
    """Give results to their new variants, and add `is_copy` and `variant_run`.

    A result that several variants inherit is a copy in all but one, and keeps its old variant as `variant_run`.
    """
    numbered = (
        results.select([*TEST, "is_report"]).append_column("row", [np.arange(len(results))]) if successors else None
    )
    pairs = numbered and numbered.filter(pc.field("is_report")).join(successors, list(TEST), join_type="inner")
    results = results.append_column("variant_run", results["variant"])
    if not pairs:
        return results.append_column("is_copy", pa.repeat(False, len(results)))
    pairs = pairs.sort_by([("row", "ascending"), (NEW_VARIANT, "ascending")])
    row = pairs["row"].to_numpy()
    is_copy = np.append(False, row[1:] == row[:-1])
    has_several = is_copy | np.append(is_copy[1:], False)
    moved = results.take(row).drop_columns(["variant", "variant_run"]).append_column("variant", pairs[NEW_VARIANT])
    moved = moved.append_column("variant_run", pc.if_else(has_several, pairs["variant"], pairs[NEW_VARIANT]))
    rest = results.filter(~np.isin(np.arange(len(results)), row))
    return pa.concat_tables(
        [
            rest.append_column("is_copy", pa.repeat(False, len(rest))),
            moved.select(results.column_names).append_column("is_copy", [is_copy]),
        ]
    )
