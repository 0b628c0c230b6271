"""Results per day, by outcome and owner."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.model.outcomes import OWNERS


def outcomes(block_outcomes: DataFrame, timeline: DataFrame) -> DataFrame:
    history = block_outcomes.join(F.broadcast(timeline.where("is_history").select("block")), "block", "left_semi")
    owners = F.create_map(*(F.lit(text) for pair in OWNERS.items() for text in pair))
    return (
        history.groupBy("day", "outcome")
        .agg(F.sum("results").alias("results"), (F.sum("duration_us") / 1e6).alias("duration_s"))
        .withColumn("owner", F.try_element_at(owners, F.col("outcome")))
    )
