"""Apply the settings that change what stored results mean, so that changing one needs no source."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.model.outcomes import Outcome

_MAY_BE_THE_ENVIRONMENT = (Outcome.FAILED, Outcome.FAILED_TO_BUILD, Outcome.ABORTED_BY_TOOL)


def apply_aliases(results: DataFrame, aliases: Mapping[str, str]) -> DataFrame:
    if not aliases:
        return results
    renames = results.sparkSession.createDataFrame(list(aliases.items()), "test_id string, new_id string")
    renamed = results.join(F.broadcast(renames), "test_id", "left")
    return renamed.withColumn("test_id", F.coalesce("new_id", "test_id")).drop("new_id")


def mark_infrastructure(results: DataFrame, patterns: Sequence[str]) -> DataFrame:
    if not patterns:
        return results
    matches = reduce(or_, (F.col("message").rlike(pattern) for pattern in patterns))
    is_environment = F.col("outcome").isin(*_MAY_BE_THE_ENVIRONMENT) & matches
    return results.withColumn("outcome", F.when(is_environment, Outcome.INTERNAL_ERROR).otherwise(F.col("outcome")))
