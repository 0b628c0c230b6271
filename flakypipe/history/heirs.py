"""A test keeps its history when its variant becomes known: `linux` is carried on by `linux/net8.0`.

Only results from reports are carried on. A table of results states its variants itself.
"""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import HEIRS, SIGHTINGS

# Variants that first ran this soon after the first heir are heirs too. A later one is a new configuration.
_AT_ONCE = timedelta(days=2)


def merged_sightings(sightings: pa.Table) -> pa.Table:
    """One row for each test, with the earliest of the first results and the latest of the last."""

    def end(name: str, pick: str) -> pa.Table:
        columns = [f"{name}_at", f"{name}_commit"]
        in_order = sightings.sort_by([(column, "ascending") for column in columns])
        picked = in_order.group_by(list(TEST), use_threads=False).aggregate([(column, pick) for column in columns])
        return picked.rename_columns({f"{column}_{pick}": column for column in columns})

    return end("first", "first").join(end("last", "last"), list(TEST)).select(SIGHTINGS.names)


def find_heirs(sightings: pa.Table) -> pa.Table:
    """A variant that says more about the same test, and began only after the other's last commit."""
    later = sightings.filter(pc.field("variant") != "").select([*TEST, "first_at", "first_commit"])
    pairs = sightings.select([*TEST, "last_at", "last_commit"]).join(
        later.rename_columns({"variant": "heir"}), "test_id", join_type="inner"
    )
    follows = (pc.field("last_at") < pc.field("first_at")) & (pc.field("last_commit") != pc.field("first_commit"))
    found: dict[tuple[str, str], list[dict[str, str]]] = {}
    for row in pairs.filter(follows).sort_by("first_at").to_pylist():
        if not row["variant"] or row["heir"].startswith(f"{row['variant']}/"):
            heirs = found.setdefault((row["test_id"], row["variant"]), [])
            if not heirs or row["first_at"] - heirs[0]["first_at"] <= _AT_ONCE:
                heirs.append(row)

    def last_heirs(test_id: str, variant: str) -> set[str]:
        heirs = found.get((test_id, variant), [])
        return {name for heir in heirs for name in last_heirs(test_id, heir["heir"])} or {variant}

    rows = sorted((*test, heir) for test in found for heir in last_heirs(*test))
    return pa.Table.from_pylist([dict(zip(HEIRS.names, row, strict=True)) for row in rows], HEIRS.schema)


def inherited(results: pa.Table, heirs: pa.Table) -> pa.Table:
    """Each heir gets the results. Adds `is_copy`, for all but one of those, and the `variant_run` that they ran as."""
    numbered = results.select([*TEST, "is_report"]).append_column("row", [np.arange(len(results))]) if heirs else None
    pairs = numbered and numbered.filter(pc.field("is_report")).join(heirs, list(TEST), join_type="inner")
    results = results.append_column("variant_run", results["variant"])
    if not pairs:
        return results.append_column("is_copy", pa.repeat(False, len(results)))
    pairs = pairs.sort_by([("row", "ascending"), ("heir", "ascending")])
    row = pairs["row"].to_numpy()
    is_copy = np.append(False, row[1:] == row[:-1])
    has_several = is_copy | np.append(is_copy[1:], False)
    moved = results.take(row).drop_columns(["variant", "variant_run"]).append_column("variant", pairs["heir"])
    moved = moved.append_column("variant_run", pc.if_else(has_several, pairs["variant"], pairs["heir"]))
    rest = results.filter(~np.isin(np.arange(len(results)), row))
    return pa.concat_tables(
        [
            rest.append_column("is_copy", pa.repeat(False, len(rest))),
            moved.select(results.column_names).append_column("is_copy", [is_copy]),
        ]
    )
