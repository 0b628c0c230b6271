"""Settings of the HTML report."""

from pydantic import BaseModel


class ReportingSettings(BaseModel):
    pass
