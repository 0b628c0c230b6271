"""Define the traits of a file that rates are grouped by, and compute flake rates by the traits of a test's file."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.pipeline.status.rates import DECIMALS, wilson_interval

# A name such as `.gitignore` has no extension.
EXTENSION_PATTERN = r"[^/\\.]\.+(?<extension>[^/\\.]+)\z"
NO_EXTENSION = "(none)"
# Counts are grouped into these bands. Each value is the band's highest count.
BANDS = {"0": 0, "1": 1, "2": 2, "3-5": 5, "6-10": 10, "11-20": 20, "21+": np.inf}
_LANGUAGES = {
    "C": "c",
    "C#": "cs",
    "C++": "cc cpp cxx",
    "Go": "go",
    "Java": "java",
    "JavaScript": "js jsx mjs cjs",
    "Kotlin": "kt",
    "PHP": "php",
    "Python": "py",
    "Ruby": "rb",
    "Rust": "rs",
    "Scala": "scala",
    "Swift": "swift",
    "TypeScript": "ts tsx mts cts",
}
_LANGUAGE_OF = {extension: name for name, extensions in _LANGUAGES.items() for extension in extensions.split()}


def extensions_of(paths: pa.Array) -> list[str]:
    found = pc.struct_field(pc.extract_regex(paths, EXTENSION_PATTERN), 0)
    return list(pc.utf8_lower(found).fill_null(NO_EXTENSION).to_pylist())


def flakes_by_file(tests: pa.Table) -> pa.Table:
    """Return, for each known `file`, its `tests`, its `flaky_tests` and the sum of their flake `rates`."""
    rows = tests.select(["file", "flake_rate"]).append_column("is_flaky", pc.greater(tests["flakes"], 0))
    sums = rows.filter(pc.field("file").is_valid()).group_by("file", use_threads=False)
    names = {"file_count": "tests", "is_flaky_sum": "flaky_tests", "flake_rate_sum": "rates"}
    return sums.aggregate([("file", "count"), ("is_flaky", "sum"), ("flake_rate", "sum")]).rename_columns(names)


def flakes_by_trait(filed: pa.Table, changes: pa.Table, commits: pd.DataFrame, since: datetime) -> pd.DataFrame:
    """Return the flake rates for each value of each trait.

    `filed` comes from `flakes_by_file`. `commits` are the history's, each with its `time` and `author`.
    """
    files = filed["file"].unique()
    at = pc.index_in(changes["commit"], pa.array(commits["commit"], pa.string()))
    changed = commits[["time", "author"]].iloc[at.drop_null().to_numpy()]
    changed = changed.assign(file=pc.index_in(changes["path"].filter(at.is_valid()), files).fill_null(-1).to_numpy())
    by_file = changed[changed["time"] >= since].groupby("file")["author"]
    counts = {"changes": by_file.size(), "authors": by_file.nunique()}
    # Where no changes or no authors were read, a count of zero would be a guess.
    is_known = {"changes": len(changed) > 0, "authors": changed["author"].notna().any()}
    values = {
        trait: pd.cut(count.reindex(range(len(files)), fill_value=0), [-1, *BANDS.values()], labels=list(BANDS)).array
        for trait, count in counts.items()
        if is_known[trait]
    }
    values["language"] = pd.Categorical([_LANGUAGE_OF.get(each, each) for each in extensions_of(files)])

    file = pc.index_in(filed["file"], files).to_numpy()
    flakes = filed.drop_columns("file").to_pandas().astype({"flaky_tests": "int64"})
    totals: pd.DataFrame = pd.concat(
        flakes.assign(value=value[file])
        .groupby("value", as_index=False, observed=True)
        .sum()
        .assign(trait=trait, flake_rate=lambda sums: sums["rates"] / sums["tests"])
        .astype({"value": object})
        for trait, value in values.items()
    ).round(DECIMALS)
    hits, trials = totals["flaky_tests"].to_numpy(), totals["tests"].to_numpy()
    low, high = wilson_interval(hits, trials)
    return totals.assign(flaky_share=hits / trials, flaky_share_low=low, flaky_share_high=high)
