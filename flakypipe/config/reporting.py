"""Settings of the HTML report."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field


def _address_with(*fields: str) -> AfterValidator:
    def checked(template: str) -> str:
        template = template.strip()
        if not re.match(r"https?://[^/\s]", template, re.IGNORECASE):
            raise ValueError("must start with https:// or http://")
        known = [f"{{{field}}}" for field in fields]
        found = re.findall(r"\{[^{}]*\}", template)
        if not found or set(found).difference(known):
            raise ValueError(f"must hold {' or '.join(known)}, and nothing else in braces")
        return template

    return AfterValidator(checked)


class ReportingSettings(BaseModel):
    report_title: str = Field("Test health", description="The report's heading, such as the repository's name.")
    report_news_days: int = Field(7, ge=1, description="The report's first screen tells of this many days.")
    report_max_tests: int = Field(
        1000, ge=1, le=10_000, description="The report lists at most this many tests; fewer if it would reach 5 MB."
    )
    codeowners: str | None = Field(None, description="The path or `s3://` address of a CODEOWNERS file.")
    run_url: Annotated[str, _address_with("run_id", "commit")] | None = Field(
        None, description="The address of a CI run, with `{run_id}` or `{commit}` in it."
    )
    commit_url: Annotated[str, _address_with("commit")] | None = Field(
        None, description="The address of a commit, with `{commit}` in it."
    )
