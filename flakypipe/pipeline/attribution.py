"""Files by extension, by how often they change and by how many people change them, for breakage and flake rates."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.history.arrays import Array
from flakypipe.pipeline.standing.rates import DECIMALS, poisson_interval, wilson_interval

# With no sign that a month's rates differ at all, they are still taken to differ by this share of their mean.
_LEAST_SPREAD = 0.3


def blamed_commits(commits: pd.DataFrame, suspects: pd.DataFrame, authors: pd.DataFrame) -> pd.DataFrame:
    """The commits of the history, each with its `blame` and, where known, its `author`."""
    blame = suspects.sort_values("blame").groupby("commit")["blame"].sum()
    return commits.assign(
        blame=blame.reindex(commits["commit"], fill_value=0.0).to_numpy(),
        author=authors.set_index("commit")["author"].reindex(commits["commit"]).to_numpy(),
    )


def extensions_of(paths: pa.Array) -> Array:
    """A name such as `.gitignore` has none."""
    found = pc.extract_regex(paths, r"[^/\\.]\.+(?P<extension>[^/\\.]+)\z")
    extensions: Array = pc.utf8_lower(pc.struct_field(found, 0)).fill_null("(none)").to_numpy(zero_copy_only=False)
    return extensions


def attribute(commits: pd.DataFrame, traits: pd.DataFrame) -> pd.DataFrame:
    """Rates by month and by the columns of `traits` other than `position`. A commit counts once for each value.

    Blame is a Poisson count, because one commit can cause several breakages. The shrunk rate is the posterior mean
    under a gamma prior with the mean and spread of the month's rates.
    """
    blamed = traits.dropna().drop_duplicates().sort_values("position").join(commits[["month", "blame"]], "position")
    by = ["month", *traits.columns.drop("position")]
    totals = blamed.groupby(by, as_index=False, observed=True).agg(commits=("blame", "size"), blame=("blame", "sum"))
    blame, count = totals["blame"].round(DECIMALS), totals["commits"]

    sums = pd.DataFrame({"blame": blame, "commits": count, "squares": blame**2 / count, "values": 1})
    month = sums.groupby(totals["month"]).transform("sum")
    mean = month["blame"] / month["commits"]
    scatter = month["squares"] / month["commits"] - mean**2
    by_chance = mean * (month["values"] - 1) / month["commits"]
    prior_commits = mean / (scatter - by_chance).clip(lower=(_LEAST_SPREAD * mean) ** 2)
    shrunk = ((blame + mean * prior_commits) / (count + prior_commits)).fillna(0.0).round(DECIMALS)
    low, high = poisson_interval(blame.to_numpy(), count.to_numpy())
    return totals.assign(blame=blame, rate=blame / count, rate_low=low, rate_high=high, shrunk_rate=shrunk)


_BANDS = {"0": 0, "1": 1, "2": 2, "3-5": 5, "6-10": 10, "11-20": 20, "21+": np.inf}
_COUNTS = ("changes", "authors")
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


class ChangedFiles:
    """The changes of the history. `commits` is by position, with `commit`, `time`, `month`, `author` and `blame`."""

    def __init__(self, changes: pa.Table, commits: pd.DataFrame) -> None:
        position = pc.index_in(changes["commit"], pa.array(commits["commit"], pa.string()))
        paths = changes["path"].filter(position.is_valid())
        self._commits, self._paths = commits, paths.unique()
        author, _ = pd.factorize(commits["author"])
        numbers = pd.DataFrame(
            {"month": pd.factorize(commits["month"])[0], "author": np.where(author < 0, np.nan, author)}
        )
        self._rows = pd.DataFrame(
            {"position": position.drop_null().to_numpy(), "file": pc.index_in(paths, self._paths).to_numpy()}
        ).join(numbers, "position")

    def breakages_by_extension(self) -> pd.DataFrame:
        extension = pd.Categorical(extensions_of(self._paths))[self._rows["file"].to_numpy()]
        return attribute(self._commits, self._rows[["position"]].assign(extension=extension))

    def breakages_by_trait(self) -> pd.DataFrame:
        """A commit counts once for each band that one of its files is in, by that month's changes."""
        counts = self._rows.join(_counts(self._rows, ["month", "file"]), ["month", "file"])
        return pd.concat(
            attribute(self._commits, counts[["position"]].assign(value=_band(counts[trait]))).assign(trait=trait)
            for trait in _COUNTS
        )

    def flakes_by_trait(self, tests: pa.Table, since: datetime) -> pd.DataFrame:
        filed = tests.filter(pc.field("file").is_valid())
        files = filed["file"].unique()
        is_recent = (self._commits["time"] >= since).to_numpy()[self._rows["position"].to_numpy()]
        counts = _counts(self._rows[is_recent], ["file"]).reindex(pc.index_in(files, self._paths).fill_null(-1))
        # Without changes, or without authors, "none" would be a guess.
        is_known = {"changes": len(self._rows) > 0, "authors": self._rows["author"].notna().any()}
        values = {trait: _band(counts[trait].fillna(0 if is_known[trait] else np.nan)) for trait in _COUNTS}
        values["language"] = pd.Categorical([_LANGUAGE_OF.get(each, each) for each in extensions_of(files)])

        file = pc.index_in(filed["file"], files).to_numpy()
        flakes = pd.DataFrame({"is_flaky": filed["flakes"].to_numpy() > 0, "rate": filed["flake_rate"].to_numpy()})
        totals = pd.concat(
            flakes.assign(value=value[file])
            .groupby("value", as_index=False, observed=True)
            .agg(tests=("rate", "size"), flaky_tests=("is_flaky", "sum"), flake_rate=("rate", "mean"))
            .assign(trait=trait)
            .astype({"value": object})
            for trait, value in values.items()
        ).round(DECIMALS)
        hits, trials = totals["flaky_tests"].to_numpy(), totals["tests"].to_numpy()
        low, high = wilson_interval(hits, trials)
        return totals.assign(flaky_share=hits / trials, flaky_share_low=low, flaky_share_high=high)


def _counts(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    counts = rows.groupby(by).agg(changes=("position", "size"), authors=("author", "nunique"))
    return counts.where(counts > 0)


def _band(counts: "pd.Series[float]") -> pd.Categorical:
    return pd.Categorical(pd.cut(counts, [-1, *_BANDS.values()], labels=list(_BANDS)))
