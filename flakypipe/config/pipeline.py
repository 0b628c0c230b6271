"""Settings of the nightly run itself."""

from typing import Annotated

from pydantic import BaseModel, Field

from flakypipe.model.privacy import PSEUDONYM_PATTERN


class PipelineSettings(BaseModel):
    warehouse: str | None = Field(None, description="The folder or `s3://` prefix that holds the tables.")
    max_rejected_share: float = Field(
        0.25, ge=0, le=1, description="The run fails when more than this share of the night's rows is rejected."
    )
    unusual_volume_factor: float = Field(
        5, gt=1, description="Warn when the last day has this many times more, or fewer, results than a usual day."
    )
    stale_after_days: int = Field(3, ge=0, description="Tables more than this many days old are stale.")
    keep_releases: int = Field(7, ge=1, description="How many releases to keep, the current one included.")
    grace_hours: float = Field(
        24, ge=0, description="Nothing written or current this recently is cleaned up. Keep it above the longest run."
    )
    erased_authors: list[Annotated[str, Field(pattern=f"^{PSEUDONYM_PATTERN}$")]] = Field(
        [], description="Pseudonyms to remove from the tables, and to keep out of them."
    )
    publish_messages: bool = Field(
        True, description="If false, no table or page holds a message's text; digests stand for signatures."
    )
    spark_conf: dict[str, str | int | bool] = Field(
        {}, description="Spark properties, over those that flakypipe picks."
    )
