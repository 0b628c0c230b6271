"""Train the selection model and rank the tests."""

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage_job("schedule")
