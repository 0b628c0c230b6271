"""When each test of the history was listed, and how its latest run went."""

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.core.outcomes import UNFINISHED
from flakypipe.history.arrays import Array, extreme_by, pair
from flakypipe.history.names import Names
from flakypipe.history.numbering import in_large_pieces
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import TEST


def presence_of(history: Timeline) -> pd.DataFrame | None:
    """Every test in order of name, or None if there is none.

    Beside `test_id`, `variant` and `file` it has `commits`, `has_passed`, `ended_badly`, and the positions `first` and
    `last`. `first_run` and `last_run` count the commits that its variant ran on, and `missed` those since.
    """
    parts, variant_runs = [], []
    for rows in in_large_pieces(history.summaries(*TEST, "ran", "passing", "failed", "file")):
        names = Names(rows)
        verdicts, tests = Verdicts.among(history, rows, names.of_rows, len(names)), names.frame()
        listed = verdicts.having("ran")
        variant, variants = pd.factorize(tests["variant"])
        group, position = listed.positions_of_groups(variant)
        variant_runs.append(pd.DataFrame({"variant": variants[group], "position": position}))
        facts = tests.assign(
            file=pd.arrays.ArrowExtensionArray(listed.latest_text("file")),
            commits=listed.count(),
            passes=verdicts.having("passing").count(),
            first=listed.earliest(),
            last=listed.latest(),
            last_bad=verdicts.having("failed").latest(),
        )
        parts.append(pa.Table.from_pandas(facts, preserve_index=False))
    if not parts:
        return None
    rows = pa.concat_tables(parts)
    names = Names(rows)

    def of_tests(pick: np.ufunc, values: Array) -> Array:
        return extreme_by(pick, names.of_rows, values, len(names))

    first, last = of_tests(np.minimum, rows["first"].to_numpy()), of_tests(np.maximum, rows["last"].to_numpy())
    last_bad = of_tests(np.maximum, rows["last_bad"].to_numpy())
    for stopped in in_large_pieces(history.incidents(verdicts=UNFINISHED)):
        np.maximum.at(last_bad, names.number(stopped), stopped["position"].to_numpy())
    newest_row = of_tests(np.maximum, pair(rows["last"].to_numpy(), np.arange(len(rows)))) & 0xFFFFFFFF

    tests, runs = names.frame(), pd.concat(variant_runs)
    variant, variants = pd.factorize(tests["variant"])
    keys = np.unique(pair(variants.get_indexer(pd.Index(runs["variant"])), runs["position"].to_numpy()))
    first_run, last_run, end = (
        np.searchsorted(keys, pair(variant, at)) for at in (first, last, 0 * last + len(history))
    )
    return tests.assign(
        file=pd.arrays.ArrowExtensionArray(rows["file"].take(newest_row)),
        commits=np.bincount(names.of_rows, rows["commits"]).astype(np.int64),
        has_passed=np.bincount(names.of_rows, rows["passes"]) > 0,
        ended_badly=last_bad == last,
        first=first,
        last=last,
        first_run=first_run,
        last_run=last_run,
        missed=end - last_run - 1,
    )
