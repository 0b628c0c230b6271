"""Judge failures, blame commits and attribute the blame."""

from flakypipe.pipeline.job import stage_job

if __name__ == "__main__":
    stage_job("attribute")
