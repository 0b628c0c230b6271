"""Settings of excusing failures, and of projects."""

from typing import Annotated

from pydantic import BaseModel, Field, field_validator


class TriagingSettings(BaseModel):
    failure_exit_codes: list[Annotated[int, Field(ge=1)]] = Field(
        [], description="The exit codes that mean only that tests failed. Default: those of the report's runner."
    )
    trusted_runners: list[str] = Field(
        [],
        description="Runners, as `inspect` names them, whose [blind spots](triage.md#blind-spots) you have closed. "
        "Until then their failures are not excused.",
    )
    projects: dict[str, list[str]] = Field(
        {},
        description="Each project with patterns for the ids or files of its tests. `*` stands for any text, and a "
        "leading `!` leaves tests out. With none, all tests are one project.",
    )

    @field_validator("projects", mode="before")
    @classmethod
    def _one_pattern_or_many(cls, projects: object) -> object:
        if not isinstance(projects, dict):
            return projects
        return {name: [patterns] if isinstance(patterns, str) else patterns for name, patterns in projects.items()}

    @field_validator("projects")
    @classmethod
    def _takes_tests_in(cls, projects: dict[str, list[str]]) -> dict[str, list[str]]:
        for name, patterns in projects.items():
            if not name.strip():
                raise ValueError("a project has no name")
            if not any(pattern and not pattern.startswith("!") for pattern in patterns):
                raise ValueError(f"{name} has no pattern that takes tests in. '*' takes them all")
        return projects
