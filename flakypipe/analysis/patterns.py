"""Patterns and their clusters (rule 5)."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from flakypipe.tables.columns import TEST


def patterns(edges: DataFrame, *period: str) -> DataFrame:
    """Each test's pattern and cluster, over all of `edges` or within each value of the `period` columns."""
    in_order = F.sort_array(F.collect_list(F.struct("position", "commit", "edge")))
    pattern = F.to_json(F.transform(in_order, lambda step: step.dropFields("position")))
    per_test = edges.groupBy(*TEST, *period).agg(F.count("*").alias("transitions"), pattern.alias("pattern"))
    named = per_test.withColumn("cluster_id", content_id(F.col("pattern")))
    return named.withColumn("cluster_size", F.count("*").over(Window.partitionBy("cluster_id")))


def pattern_clusters(patterns: DataFrame) -> DataFrame:
    return patterns.select("cluster_id", F.col("cluster_size").alias("size"), "transitions", "pattern").distinct()


def content_id(text: Column) -> Column:
    return F.substring(F.sha2(text, 256), 1, 16)
