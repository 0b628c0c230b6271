"""The `rule` judge: causes, culprits and suspects from the transition rule alone (rules 7 and 8)."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.analysis.patterns import content_id
from flakypipe.analysis.steps import look_up


def judge_by_rule(rule_failures: DataFrame) -> DataFrame:
    is_breakage = F.col("rule_cause") == "breakage"
    has_suspects = F.col("last_passed_commit").isNotNull()
    suspect_range = F.to_json(F.array("last_passed_commit", "first_failed_commit"))
    return rule_failures.withColumns(
        {
            "cause": F.col("rule_cause"),
            "p_breakage": is_breakage.cast("double"),
            "breakage_id": F.when(is_breakage & has_suspects, content_id(suspect_range)),
            "culprit": F.when(has_suspects, F.col("first_failed_commit")),
            "reason": F.col("rule_reason"),
        }
    )


def even_suspects(failures: DataFrame, timeline: DataFrame) -> DataFrame:
    last_passed, first_failed = F.col("last_passed_position"), F.col("first_failed_position")
    breakages = failures.where(F.col("breakage_id").isNotNull()).select("breakage_id", last_passed, first_failed)
    suspects = breakages.distinct().select(
        "breakage_id",
        (1 / (first_failed - last_passed)).alias("blame"),
        F.explode(F.sequence(last_passed + 1, first_failed)).alias("position"),
    )
    return look_up(suspects, timeline, "position", commit="commit").select("breakage_id", "commit", "blame")
