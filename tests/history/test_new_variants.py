from datetime import timedelta

import pyarrow as pa
import pytest

from flakypipe.history.new_variants import find_new_variants
from flakypipe.tables.store import FIRST_AND_LAST_SEEN, NEW_VARIANT
from tests.support.pipeline import START


@pytest.mark.parametrize(
    ("days", "successors"),
    [
        ({"": (0, 5), "net8.0": (6, 9)}, [("", "net8.0")]),
        (
            {"linux": (0, 5), "linux/a": (6, 9), "linux/b": (7, 9), "mac/a": (6, 9)},
            [("linux", "linux/a"), ("linux", "linux/b")],
        ),
        ({"": (0, 5), "a": (6, 30), "added later": (20, 30)}, [("", "a")]),
        ({"": (0, 5), "a": (6, 9), "a/b": (20, 30)}, [("", "a/b"), ("a", "a/b")]),
        ({"": (0, 9), "beside it": (6, 9)}, []),
        ({"": (0, 5), "on its last commit": (5.1, 5.1)}, []),
        ({"py311": (0, 5), "py312": (6, 9)}, []),
    ],
)
def test_which_variants_carry_another_on(days, successors):
    def seen(end, day):
        return {f"{end}_at": START + timedelta(days=day), f"{end}_commit": f"c{int(day)}"}

    rows = [
        {"test_id": "t", "variant": variant, **seen("first", first), **seen("last", last)}
        for variant, (first, last) in days.items()
    ]
    found = find_new_variants(pa.Table.from_pylist(rows, FIRST_AND_LAST_SEEN.schema)).to_pylist()
    assert [(row["variant"], row[NEW_VARIANT]) for row in found] == successors
