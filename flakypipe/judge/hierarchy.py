"""Work out from names which tests are related, and which commits touched them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.packages import SEPARATOR, SOURCE_EXTENSION, cases_and_suites, distinct, parent, strip
from flakypipe.history.arrays import Array, low_of, pair

# The levels go from narrow to wide. A case is a test on all its variants and with all its parameters.
TEST, CASE, SUITE, PACKAGE = range(4)

_TEST_AFFIX = r"^(?:[Tt]ests?|[Ss]pecs?)(?:[_-]|$)|[_.-](?:tests?|specs?|unittest)$|(?:Tests?|TestCase|Spec|IT)$|^Test"


@dataclass(frozen=True)
class Touches:
    """Touches find the commits that changed a path named like a test. Each key pairs a name with a position."""

    name_of_test: Array
    keys: Array

    def bounds(self, test: Array, after: Array, until: Array) -> tuple[Array, Array]:
        start, stop = (np.searchsorted(self.keys, pair(self.name_of_test[test], end + 1)) for end in (after, until))
        return start, stop

    def positions(self, rows: Array) -> Array:
        return low_of(self.keys[rows])

    def count(self, test: Array, after: Array, until: Array) -> Array:
        start, stop = self.bounds(test, after, until)
        return np.asarray(stop - start)


@dataclass(frozen=True)
class Hierarchy:
    # `groups` gives the group of every test at each level. Groups nest.
    groups: tuple[Array, ...]
    # The three `touches` match the name of the suite, of the test's file, and of the package.
    touches: tuple[Touches, ...]


def relate(tests: pd.DataFrame, changes: pd.DataFrame) -> Hierarchy:
    """Build the hierarchy from `tests` and `changes`, which have the columns that `Codebase` describes."""
    case, suite, suites = cases_and_suites(pa.array(tests["known_as"], pa.large_string()))
    stems = strip(suites, SOURCE_EXTENSION)
    package, packages = distinct(parent(stems))
    file, files = distinct(pa.array(tests["file"], pa.large_string()))
    groups = (np.arange(len(case)), case, suite[case], package[suite[case]])

    parts = pc.split_pattern_regex(pa.array(changes["path"], pa.large_string()), r"[/\\]")
    position = changes["position"].to_numpy()[pc.list_parent_indices(parts).to_numpy()]
    part, distinct_parts = distinct(parts.flatten())
    name_of_part, names = distinct(_plain(strip(distinct_parts, r"(.)\..*$", r"\1")))
    name = name_of_part[part]
    keys = np.unique(pair(name, position)[pc.not_equal(names, "").to_numpy(zero_copy_only=False)[name]])

    def touches(text: pa.Array, of_test: Array) -> Touches:
        found = pc.index_in(_last_name(text), names).fill_null(len(names))
        return Touches(found.to_numpy()[of_test], keys)

    return Hierarchy(
        groups,
        (touches(stems, groups[SUITE]), touches(strip(files, r"\.\w+$"), file), touches(packages, groups[PACKAGE])),
    )


def _last_name(text: pa.Array) -> pa.Array:
    """Return the last meaningful part of each name: `client` for both `src.client.tests` and `test_client`."""
    text = strip(strip(text, SOURCE_EXTENSION), rf"(?:{SEPARATOR}(?:tests?|specs?|__tests__|unit))+$")
    return _plain(strip(text, rf"(?s)^.*{SEPARATOR}"))


def _plain(name: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.replace_substring_regex(strip(name, _TEST_AFFIX), "[_-]", ""))
