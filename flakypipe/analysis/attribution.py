"""Breakages per commit, by a trait of the commit (rule 9)."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.analysis.rates import poisson_interval, rounded

# With no sign that a month's rates differ at all, they are still taken to differ by this share of their mean.
_LEAST_SPREAD = 0.3


def blame_per_commit(suspects: DataFrame, timeline: DataFrame) -> DataFrame:
    """Every commit of the history, blamed or not."""
    blamed = suspects.groupBy("commit").agg(F.sum("blame").alias("blame"))
    return timeline.where("is_history").select("commit", "month").join(blamed, "commit", "left").fillna(0, ["blame"])


def extension_of(path: Column) -> Column:
    """A name such as `.gitignore` has none."""
    extension = F.lower(F.regexp_extract(path, r"[^/\\.]\.+([^/\\.]+)\z", 1))
    return F.when(extension == "", "(none)").otherwise(extension)


def extensions(changes: DataFrame) -> DataFrame:
    """Each commit once for each extension that it touches."""
    return changes.select("commit", extension_of(F.col("path")).alias("extension")).distinct()


def attribute(commit_blame: DataFrame, traits: DataFrame, trait: str, *apart: str) -> DataFrame:
    """`traits` has one row for each commit and value of `trait`. The columns `apart` tell several traits apart.

    Blame is a Poisson count, because one commit can cause several breakages. The shrunk rate is the posterior mean
    under a gamma prior with the mean and spread of the month's rates.
    """
    totals = (
        commit_blame.join(traits, "commit")
        .groupBy("month", *apart, trait)
        .agg(F.count("*").alias("commits"), rounded(F.sum("blame")).alias("blame"))
    )
    blame, commits, peers = F.col("blame"), F.col("commits"), Window.partitionBy("month", *apart)
    all_commits = F.sum(commits).over(peers)
    mean = F.sum(blame).over(peers) / all_commits
    scatter = F.sum(blame * blame / commits).over(peers) / all_commits - mean * mean
    by_chance = mean * (F.count("*").over(peers) - 1) / all_commits
    prior_commits = F.try_divide(mean, F.greatest(scatter - by_chance, (_LEAST_SPREAD * mean) ** 2))
    shrunk = F.coalesce((blame + mean * prior_commits) / (commits + prior_commits), F.lit(0.0))
    low, high = poisson_interval(blame, commits)
    return totals.withColumns(
        {"rate": blame / commits, "rate_low": low, "rate_high": high, "shrunk_rate": rounded(shrunk)}
    )
