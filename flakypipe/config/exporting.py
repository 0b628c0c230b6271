"""Settings of the data set."""

from pydantic import BaseModel


class ExportingSettings(BaseModel):
    pass
