"""Publish the run's tables and update their Delta logs."""

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage_job("publish")
