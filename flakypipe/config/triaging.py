"""Settings of excusing failures, and of projects."""

from pydantic import BaseModel


class TriagingSettings(BaseModel):
    pass
