"""Breakages per commit, by a trait of the commit (rule 9)."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.analysis.judge.arrays import Array
from flakypipe.analysis.rates import DECIMALS, poisson_interval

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
