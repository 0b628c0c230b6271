"""Train the selection model and rank the tests."""

from flakypipe.stages.job import stage_job

if __name__ == "__main__":
    stage_job("schedule")
