"""Settings of test selection."""

from pydantic import BaseModel


class SelectingSettings(BaseModel):
    pass
