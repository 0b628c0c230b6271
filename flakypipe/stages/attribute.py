"""Rules 7 to 9: judge each failure, blame commits, and attribute the blame."""

from pyspark.sql import functions as F

from flakypipe.analysis import attribution
from flakypipe.analysis.rule_judge import even_suspects, judge_by_rule
from flakypipe.stages.context import Context
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION, EXTENSION_ATTRIBUTION, FAILURES, RULE_TESTS, SUSPECTS, TESTS
from flakypipe.tables.store import AUTHORS, RULE_FAILURES, TIMELINE


def attribute(context: Context) -> None:
    frames, anonymizer = context.frames(), context.settings.anonymizer
    timeline = frames.read(TIMELINE, ["commit", "is_history", "position", "month"])
    failures = judge_by_rule(frames.read(RULE_FAILURES))
    frames.write_all({FAILURES: failures, TESTS: frames.read(RULE_TESTS), SUSPECTS: even_suspects(failures, timeline)})

    blame = attribution.blame_per_commit(frames.read(SUSPECTS), timeline)
    by_author = attribution.attribute(blame, frames.read(AUTHORS), "author")
    frames.write_all(
        {
            EXTENSION_ATTRIBUTION: attribution.attribute(
                blame, attribution.extensions(frames.read(CHANGES)), "extension"
            ),
            AUTHOR_ATTRIBUTION: by_author.withColumn("key_id", F.lit(anonymizer.key_id if anonymizer else "")),
        }
    )
