"""Read what is new in the source."""

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage_job("ingest")
