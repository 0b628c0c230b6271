"""Settings that decide the cause of a failure."""

from typing import Literal

from pydantic import BaseModel, Field


class JudgingSettings(BaseModel):
    judge: Literal["rule"] = Field("rule", description="What decides each failure's `cause`.")
