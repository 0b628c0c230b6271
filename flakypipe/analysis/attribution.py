"""Breakages per commit, by a trait of the commit (rule 9)."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_Z_95 = 1.959964
# Sums of doubles differ in their last bits with the order of rows; rounding keeps reruns equal.
_DECIMALS = 9


def blame_per_commit(suspects: DataFrame, timeline: DataFrame) -> DataFrame:
    """Every commit of the history, blamed or not."""
    blamed = suspects.groupBy("commit").agg(F.sum("blame").alias("blame"))
    return timeline.where("is_history").select("commit", "month").join(blamed, "commit", "left").fillna(0, ["blame"])


def extensions(changes: DataFrame) -> DataFrame:
    """Each commit once for each extension that it touches. A name such as `.gitignore` has none."""
    extension = F.lower(F.regexp_extract("path", r"[^/\\.]\.+([^/\\.]+)\z", 1))
    return changes.select(
        "commit", F.when(extension == "", "(none)").otherwise(extension).alias("extension")
    ).distinct()


def attribute(commit_blame: DataFrame, traits: DataFrame, trait: str) -> DataFrame:
    """`traits` has one row for each commit and value of `trait`.

    The interval is the score interval of a Poisson rate, because one commit can cause several breakages.
    """
    totals = (
        commit_blame.join(traits, "commit")
        .groupBy("month", trait)
        .agg(F.count("*").alias("commits"), F.round(F.sum("blame"), _DECIMALS).alias("blame"))
    )
    blame, commits = F.col("blame"), F.col("commits")
    centre = blame + _Z_95**2 / 2
    margin = _Z_95 * F.sqrt(blame + _Z_95**2 / 4)
    return totals.withColumns(
        {
            "rate": blame / commits,
            "rate_low": F.round(F.greatest(centre - margin, F.lit(0.0)) / commits, _DECIMALS),
            "rate_high": F.round((centre + margin) / commits, _DECIMALS),
        }
    )
