"""Files by how often they change and by how many people change them, for breakage and flake rates."""

from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from flakypipe.analysis.attribution import extension_of
from flakypipe.analysis.labels import is_in_window
from flakypipe.analysis.rates import rounded, wilson_interval

_BANDS = {"0": 0, "1": 1, "2": 2, "3-5": 5, "6-10": 10, "11-20": 20}
_LAST_BAND = "21+"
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


def authored_changes(changes: DataFrame, authors: DataFrame, timeline: DataFrame) -> DataFrame:
    commits = timeline.where("is_history").select("commit", "month", "time").join(authors, "commit", "left")
    return changes.join(F.broadcast(commits), "commit")


def commit_traits(changes: DataFrame) -> DataFrame:
    """Each commit once for each band that one of its files is in, by that month's changes."""
    files = changes.groupBy("month", "path").agg(F.collect_list("commit").alias("commits"), *_counts())
    traits = files.select("commits", F.explode(F.create_map(*_traits())).alias("trait", "value"))
    return (
        traits.where(F.col("value").isNotNull())
        .select(F.explode("commits").alias("commit"), "trait", "value")
        .distinct()
    )


def flake_attribution(tests: DataFrame, changes: DataFrame, window_start: date) -> DataFrame:
    recent = changes.where(is_in_window("time", window_start))
    files = recent.groupBy(F.col("path").alias("file")).agg(*_counts())
    # Without changes, or without authors, "none" would be a guess.
    known = changes.agg(
        F.when(F.count("*") > 0, 0).alias("no_changes"), F.when(F.count("author") > 0, 0).alias("no_authors")
    )
    filed = (
        tests.where(F.col("file").isNotNull())
        .join(files, "file", "left")
        .crossJoin(F.broadcast(known))
        .withColumns({"changes": F.coalesce("changes", "no_changes"), "authors": F.coalesce("authors", "no_authors")})
    )
    names = (
        F.lit(text) for name, extensions in _LANGUAGES.items() for each in extensions.split() for text in (each, name)
    )
    extension = extension_of(F.col("file"))
    language = F.coalesce(F.try_element_at(F.create_map(*names), extension), extension)
    traits = filed.select(
        "flakes", "flake_rate", F.explode(F.create_map(*_traits(), F.lit("language"), language)).alias("trait", "value")
    )
    totals = (
        traits.where(F.col("value").isNotNull())
        .groupBy("trait", "value")
        .agg(
            F.count("*").alias("tests"),
            F.count_if(F.col("flakes") > 0).alias("flaky_tests"),
            rounded(F.avg("flake_rate")).alias("flake_rate"),
        )
    )
    low, high = wilson_interval(F.col("flaky_tests"), F.col("tests"))
    share = F.col("flaky_tests") / F.col("tests")
    return totals.withColumns({"flaky_share": share, "flaky_share_low": low, "flaky_share_high": high})


def _counts() -> tuple[Column, Column]:
    return F.count("*").alias("changes"), F.nullif(F.size(F.collect_set("author")), F.lit(0)).alias("authors")


def _traits() -> list[Column]:
    return [column for name in ("changes", "authors") for column in (F.lit(name), _band(F.col(name)))]


def _band(count: Column) -> Column:
    bands = (F.when(count <= most, name) for name, most in _BANDS.items())
    return F.coalesce(*bands, F.when(count.isNotNull(), _LAST_BAND))
