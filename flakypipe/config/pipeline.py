"""Settings of the nightly run itself."""

from pydantic import BaseModel, Field


class PipelineSettings(BaseModel):
    warehouse: str | None = Field(None, description="The folder or `s3://` prefix that holds the tables.")
    max_rejected_share: float = Field(
        0.25, ge=0, le=1, description="The run fails when more than this share of all rows read is rejected."
    )
    unusual_volume_factor: float = Field(
        5, gt=1, description="Warn when the last day has this many times more, or fewer, results than a usual day."
    )
    stale_after_days: int = Field(3, ge=0, description="Tables more than this many days old are stale.")
    spark_conf: dict[str, str | int | bool] = Field(
        {}, description="Spark properties, over those that flakypipe picks."
    )
