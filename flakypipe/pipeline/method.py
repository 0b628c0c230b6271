"""The method, top to bottom, as functions from DataFrames to DataFrames. docs/rules.md states it in words.

Flaky tests flip often and at random. Real breakages flip rarely, and many tests flip together. So:

    verdicts -> steps -> edges and monthly transitions -> clusters -> labels and failures -> blame -> rates

The first link is rule 3: all results of a test on a commit fold into one verdict (`core.outcomes.fold`). It alone
touches every result, so it is array code, in `history.folding`, whose docstring says what that saves. The method gets
its verdicts from `history.totals` as streaks: 400 passes in a row are one row to sort. Most tests never fail, and
have no edge to find: their steps are only counted, there.
"""

from datetime import date

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.config.night import RuleSettings
from flakypipe.core.outcomes import OWNERS
from flakypipe.pipeline.standing.rates import DECIMALS, Z_95
from flakypipe.pipeline.traits import BANDS, EXTENSION_PATTERN, NO_EXTENSION
from flakypipe.tables.declaration import TEST

# With no sign that a month's rates differ at all, they are still taken to differ by this share of their mean.
_LEAST_SPREAD = 0.3


def outcomes(results_by_day: DataFrame) -> DataFrame:
    """How many results each day had of each outcome, and who can mend those."""
    owners = F.create_map(*(F.lit(text) for pair in OWNERS.items() for text in pair))
    return (
        results_by_day.groupBy("day", "outcome")
        .agg(F.sum("results").alias("results"), (F.sum("duration_us") / 1e6).alias("duration_s"))
        .withColumn("owner", F.try_element_at(owners, F.col("outcome")))
    )


def steps(streaks: DataFrame) -> DataFrame:
    """Rule 4: link each streak of a test to its neighbours. Within a streak, no step flips."""
    in_order = Window.partitionBy(*TEST).orderBy("first_position")
    return streaks.withColumns(
        {
            "was_failing": F.lag("is_failing").over(in_order),
            "previous_position": F.lag("last_position").over(in_order),
            "next_position": F.lead("first_position").over(in_order),
        }
    )


def edges(steps: DataFrame, commits: DataFrame) -> DataFrame:
    """The steps that flip: negative from passing to failing, and positive back."""
    flips = steps.where(F.col("is_failing") != F.col("was_failing")).select(
        *TEST,
        "month",
        F.col("first_position").alias("position"),
        "previous_position",
        F.when(F.col("is_failing"), "negative").otherwise("positive").alias("edge"),
    )
    dated = _with_commit(flips, commits, "position", commit="commit", committed_at="time")
    return _with_commit(dated, commits, "previous_position", previous_commit="commit")


def monthly_transitions(steps: DataFrame) -> DataFrame:
    """Each test's steps of the four kinds, by the month of the later commit."""
    is_failing, was_failing = F.col("is_failing"), F.col("was_failing")
    kept = F.col("length") - 1 + is_failing.eqNullSafe(was_failing).cast("long")
    counted = steps.groupBy(*TEST, "month").agg(
        F.sum(F.when(is_failing, 0).otherwise(kept)).alias("keep_succeed"),
        F.sum(F.when(is_failing, kept).otherwise(0)).alias("keep_failed"),
        F.count_if(was_failing & ~is_failing).alias("positive_edges"),
        F.count_if(~was_failing & is_failing).alias("negative_edges"),
        F.count_if(was_failing != is_failing).alias("transitions"),
    )
    return counted.where(F.col("keep_succeed") + F.col("keep_failed") + F.col("transitions") > 0)


def patterns(edges: DataFrame, *period: str) -> DataFrame:
    """Rule 5: each test's pattern of edges, and its cluster, over all of `edges` or within each `period`."""
    in_order = F.sort_array(F.collect_list(F.struct("position", "commit", "edge")))
    pattern = F.to_json(F.transform(in_order, lambda step: step.dropFields("position")))
    per_test = edges.groupBy(*TEST, *period).agg(F.count("*").alias("transitions"), pattern.alias("pattern"))
    named = per_test.withColumn("cluster_id", _content_id(F.col("pattern")))
    return named.withColumn("cluster_size", F.count("*").over(Window.partitionBy("cluster_id")))


def window_patterns(edges: DataFrame, window_start: date) -> DataFrame:
    return patterns(edges.where(F.col("committed_at") >= F.lit(window_start).cast("timestamp")))


def pattern_clusters(patterns: DataFrame) -> DataFrame:
    return patterns.select("cluster_id", F.col("cluster_size").alias("size"), "transitions", "pattern").distinct()


def rule_tests(activity: DataFrame, window_patterns: DataFrame, rules: RuleSettings) -> DataFrame:
    """Rule 6: the first label that fits each test with a result in the window."""
    transitions = F.col("transitions")
    label = (
        F.when(F.col("has_flaky"), "flaky")
        .when(F.col("cluster_size") >= rules.shared_cause_tests, "shared_cause")
        .when(transitions >= rules.flaky_transitions, "flaky")
        .when(transitions >= 1, "pure_failure")
        .when(F.col("has_failed"), "always_failing")
        .when(F.col("has_passed"), "stable")
        .otherwise("no_verdict")
    )
    clustered = activity.join(window_patterns.drop("pattern"), list(TEST), "left")
    return clustered.fillna(0, ["transitions", "cluster_size"]).withColumns(
        {
            "rule_label": label,
            "has_collision": F.col("has_collided"),
            "mean_duration_s": F.try_divide("duration_us", "timed_results") / 1e6,
        }
    )


def failures(steps: DataFrame, commits: DataFrame) -> DataFrame:
    """Rule 7: each unbroken run of a test's failing verdicts, with the commits around it."""
    so_far = Window.partitionBy(*TEST).orderBy("first_position").rowsBetween(Window.unboundedPreceding, 0)
    opens_a_failure = ~F.col("was_failing").eqNullSafe(True)
    start = F.max(F.when(opens_a_failure, F.col("first_position"))).over(so_far)
    runs = (
        steps.where("is_failing")
        .withColumn("first_failed_position", start)
        .groupBy(*TEST, "first_failed_position")
        .agg(
            F.min_by("previous_position", "first_position").alias("last_passed_position"),
            F.max("last_position").alias("last_failed_position"),
            F.max_by("next_position", "first_position").alias("fixed_position"),
            F.sum("length").alias("length"),
            F.min_by("has_flaked", "first_position").alias("has_flaked"),
        )
    )
    runs = _with_commit(runs, commits, "last_passed_position", last_passed_commit="commit")
    runs = _with_commit(runs, commits, "fixed_position", fixed_commit="commit")
    return _with_commit(
        runs, commits, "first_failed_position", first_failed_commit="commit", first_failed_at="time", month="month"
    )


def with_fixed_month(failures: DataFrame, commits: DataFrame) -> DataFrame:
    return _with_commit(failures, commits, "fixed_position", fixed_month="month")


def with_rule_cause(failures: DataFrame, edges: DataFrame, rules: RuleSettings) -> DataFrame:
    """Tests that flip in step share a cause. One that flips often, or on one commit, flakes."""
    test_and_month = [*TEST, "month"]
    monthly_patterns = patterns(edges, "month").select(*test_and_month, "transitions", "cluster_size")
    is_shared = F.col("cluster_size") >= rules.shared_cause_tests
    flips_often = F.col("transitions") >= rules.flaky_transitions
    cause = F.when(is_shared, "breakage").when(flips_often | F.col("has_flaked"), "flake").otherwise("breakage")
    reason = (
        F.when(is_shared, F.format_string("%d tests flipped in step that month.", "cluster_size"))
        .when(flips_often, F.format_string("The test flipped %d times that month.", "transitions"))
        .when(F.col("has_flaked"), "The test both passed and failed on one commit that month.")
        .otherwise("The test rarely flipped that month.")
    )
    clustered = failures.join(monthly_patterns, test_and_month, "left")
    return clustered.withColumns({"rule_cause": cause, "rule_reason": reason})


def with_settled_cause(failures: DataFrame, settled: DataFrame) -> DataFrame:
    """A failure that began in a closed month keeps the cause that it was given then."""
    key, names = [*TEST, "first_failed_position"], ("rule_cause", "rule_reason")
    known = failures.join(settled.select(*key, *(F.col(name).alias(f"settled_{name}") for name in names)), key, "left")
    return known.withColumns({name: F.coalesce(f"settled_{name}", name) for name in names})


def judge_by_rule(rule_failures: DataFrame) -> DataFrame:
    """Rule 8: failures with the same suspects are one breakage. The model in `judge/` replaces this and the next."""
    is_breakage = F.col("rule_cause") == "breakage"
    has_suspects = F.col("last_passed_commit").isNotNull()
    suspect_range = F.to_json(F.array("last_passed_commit", "first_failed_commit"))
    return rule_failures.withColumns(
        {
            "cause": F.col("rule_cause"),
            "p_breakage": is_breakage.cast("double"),
            "breakage_id": F.when(is_breakage & has_suspects, _content_id(suspect_range)),
            "culprit": F.when(has_suspects, F.col("first_failed_commit")),
            "reason": F.col("rule_reason"),
        }
    )


def even_suspects(failures: DataFrame, commits: DataFrame) -> DataFrame:
    """A breakage's blame, shared evenly by the commits after the last pass."""
    last_passed, first_failed = F.col("last_passed_position"), F.col("first_failed_position")
    breakages = failures.where(F.col("breakage_id").isNotNull()).select("breakage_id", last_passed, first_failed)
    suspects = breakages.distinct().select(
        "breakage_id",
        (1 / (first_failed - last_passed)).alias("blame"),
        F.explode(F.sequence(last_passed + 1, first_failed)).alias("position"),
    )
    return _with_commit(suspects, commits, "position", commit="commit").select("breakage_id", "commit", "blame")


def blamed_commits(commits: DataFrame, suspects: DataFrame, authors: DataFrame) -> DataFrame:
    """Each commit with its `blame`, the expected number of breakages that it caused, and its `author` if known."""
    blame = suspects.groupBy("commit").agg(F.sum("blame").alias("blame"))
    return commits.join(blame, "commit", "left").fillna(0.0, ["blame"]).join(authors, "commit", "left")


def commit_traits(blamed: DataFrame, changes: DataFrame) -> DataFrame:
    """Each commit once for each `trait` and `value` that it has.

    The traits are its author, its files' extensions, and how often and by how many its files changed that month.
    """
    of_file = Window.partitionBy("month", "path")
    extension = F.lower(F.regexp_extract("path", EXTENSION_PATTERN, 1))
    by_file = blamed.join(changes, "commit", "left").select(
        "commit",
        "month",
        "blame",
        "path",
        "author",
        F.when(extension == "", NO_EXTENSION).otherwise(extension).alias("extension"),
        _band(F.count("path").over(of_file)).alias("changes"),
        _band(F.size(F.collect_set(F.when(F.col("path").isNotNull(), F.col("author"))).over(of_file))).alias("authors"),
    )
    traits = by_file.unpivot(
        ["commit", "month", "blame"], ["author", "extension", "changes", "authors"], "trait", "value"
    )
    return traits.where(F.col("value").isNotNull()).distinct()


def breakage_rates(traits: DataFrame) -> DataFrame:
    """Rule 9: the blame on commits with a trait, over all commits with that trait, by month.

    Blame is a Poisson count, because one commit can cause several breakages, and its interval is the score interval.
    The shrunk rate is the posterior mean under a gamma prior with the mean and spread of the month's rates.
    """
    blame, commits = F.col("blame"), F.col("commits")
    totals = traits.groupBy("month", "trait", "value").agg(
        F.count("*").alias("commits"), _rounded(F.sum("blame")).alias("blame")
    )
    month = Window.partitionBy("month", "trait")
    all_commits = F.sum(commits).over(month)
    mean = F.sum(blame).over(month) / all_commits
    scatter = F.sum(blame * blame / commits).over(month) / all_commits - mean * mean
    by_chance = mean * (F.count("*").over(month) - 1) / all_commits
    prior_commits = F.try_divide(mean, F.greatest(scatter - by_chance, (_LEAST_SPREAD * mean) ** 2))
    centre, margin = blame + Z_95**2 / 2, Z_95 * F.sqrt(blame + Z_95**2 / 4)
    return totals.withColumns(
        {
            "rate": blame / commits,
            "rate_low": _rounded(F.greatest(centre - margin, F.lit(0.0)) / commits),
            "rate_high": _rounded((centre + margin) / commits),
            "shrunk_rate": _rounded(F.coalesce((blame + mean * prior_commits) / (commits + prior_commits), F.lit(0.0))),
        }
    )


def _with_commit(frame: DataFrame, commits: DataFrame, position: str, **columns: str) -> DataFrame:
    """Add columns of the commit at `position`, named as the keywords say."""
    picked = (F.col(source).alias(name) for name, source in columns.items())
    return frame.join(F.broadcast(commits.select(F.col("position").alias(position), *picked)), position, "left")


def _content_id(text: Column) -> Column:
    return F.substring(F.sha2(text, 256), 1, 16)


def _band(count: Column) -> Column:
    """Null for none."""
    return F.coalesce(*(F.when((count > 0) & (count <= most), name) for name, most in BANDS.items()))


def _rounded(number: Column) -> Column:
    scale = F.lit(10**DECIMALS)
    return F.rint(number * scale) / scale
