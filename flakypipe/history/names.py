"""Number tests, and read their verdicts by those numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import kept, numbers
from flakypipe.history.arrays import Array, high_of, low_of, pair
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import NEW_ID


class Names:
    """An instance numbers the tests of some rows in order of name, so that no sum depends on the rows' order."""

    def __init__(self, rows: pa.Table) -> None:
        (self._ids, ids), (self._variants, variants) = (_ranked(rows[name]) for name in TEST)
        self.of_rows, keys = pd.factorize(pair(ids, variants), sort=True)
        self._keys = pd.Index(keys)
        self.id_number = high_of(keys)

    def __len__(self) -> int:
        return len(self._keys)

    def table(self) -> pa.Table:
        variants = self._variants.take(low_of(self._keys.to_numpy()))
        return pa.table([self._ids.take(self.id_number), variants], list(TEST))

    def frame(self) -> pd.DataFrame:
        frame: pd.DataFrame = self.table().to_pandas(types_mapper=pd.ArrowDtype)
        return frame

    def number(self, rows: pa.Table) -> Array:
        """Return the number of each row's test, or -1 for an unknown test."""
        ids, variants = (
            pc.index_in(rows[name].cast(pa.large_string()), known).fill_null(len(known)).to_numpy()
            for name, known in zip(TEST, (self._ids, self._variants), strict=True)
        )
        return np.asarray(self._keys.get_indexer(pd.Index(pair(ids, variants))))

    def row(self, rows: pa.Table) -> Array:
        """Return each test's index in the rows that were numbered, or -1. Those rows must hold each test only once."""
        return np.append(np.argsort(self.of_rows), -1)[self.number(rows)]


def under_new_ids(rows: pa.Table, moves: pa.Table) -> pa.Table:
    """Give the rows of moved tests their new ids."""
    if not len(moves) or not len(rows):
        return rows
    row = Names(moves).row(rows)
    new_id = moves[NEW_ID].take(pa.array(row, mask=row < 0)).cast(rows["test_id"].type)
    return rows.set_column(rows.column_names.index("test_id"), "test_id", pc.coalesce(new_id, rows["test_id"]))


def all_verdicts(timeline: Timeline) -> tuple[Names, Verdicts]:
    """Return every test with a result in view, and their verdicts, which include the column `file`."""
    rows = pa.concat_tables(timeline.summaries(*TEST, "ran", "passing", "flaky", "failed", "file"))
    rows = kept(rows.drop_columns("ran"), numbers(rows["ran"]) & timeline.layout.in_view[numbers(rows["block"])] != 0)
    names = Names(rows)
    return names, Verdicts.among(timeline, rows, names.of_rows, len(names))


def _ranked(text: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """Return the distinct values in order, and each row's index among them."""
    encoded = pc.dictionary_encode(text.cast(pa.large_string())).combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    return encoded.dictionary.take(order), np.argsort(order)[encoded.indices.to_numpy()]


def steps_by_container(timeline: Timeline, containers: pa.Table) -> tuple[Names, Verdicts]:
    """Count each test's steps as its container's, on each variant. `containers` has `test_id` and `container`."""
    ids = set(containers["test_id"].to_pylist())
    rows = pa.concat_tables(timeline.summaries(*TEST, "passing", "failed", test_ids=ids))
    numbered = pa.table({"test_id": rows["test_id"], "row": np.arange(len(rows))})
    contained = numbered.join(containers, "test_id").sort_by("row")
    rows = rows.take(contained["row"])
    names = Names(pa.table({"test_id": contained["container"], "variant": rows["variant"]}))
    return names, Verdicts.among(timeline, rows, names.of_rows, len(names))


def clean_passes(timeline: Timeline, names: Names, moves: pa.Table) -> Verdicts:
    """Return the clean passes of a few tests, including the passes under their old ids."""
    ids = {*names.table()["test_id"].to_pylist(), *moves["test_id"].to_pylist()}
    # A long history is mostly names, so each part's are dropped as soon as they are numbered.
    rows = pa.concat_tables(
        part.drop_columns(list(TEST)).append_column("test", [names.number(under_new_ids(part, moves))])
        for part in timeline.summaries(*TEST, "passing", "flaky", test_ids=ids)
    )
    return Verdicts.among(timeline, rows, numbers(rows["test"]), len(names)).clean_passes
