"""Settings for reading a source and interpreting what was read."""

from pydantic import BaseModel, Field


class ReadingSettings(BaseModel):
    key_pattern: str | None = Field(
        None, description="Where a report's key holds its run metadata, such as `{branch}/{commit}/{run_id}/**`."
    )
    aliases: dict[str, str] = Field({}, description="Renamed tests: each old `test_id` with its new one.")
    infrastructure_patterns: list[str] = Field(
        [], description="Regular expressions. A failure whose message matches one becomes `INTERNAL_ERROR`."
    )
