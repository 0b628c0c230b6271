"""Check the run's tables with Great Expectations."""

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage_job("audit")
