"""Fold verdicts, count transitions, cluster patterns and label tests."""

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage_job("classify")
