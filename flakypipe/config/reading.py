"""Declare the settings for reading a source and interpreting what was read."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from flakypipe.config.key_pattern import check_pattern
from flakypipe.core.infrastructure import is_infrastructure
from flakypipe.core.outcomes import Outcome


class ReadingSettings(BaseModel):
    source: str | None = Field(
        None, description="The folder or `s3://` prefix that holds the CI data. The default for `--to`."
    )
    key_pattern: str | None = Field(
        None, description="Where a report's key holds its run metadata, such as `{branch}/{commit}/{run_id}/**`."
    )
    date_order: Literal["day-first", "month-first"] | None = Field(
        None, description="How to read a date such as 01/02/2026. Needed only where a file's own dates do not show it."
    )
    outcome_words: dict[str, Outcome] = Field(
        {}, description='Further words in the `outcome` column, each with its outcome, such as `green = "PASSED"`.'
    )
    aliases: dict[str, str] = Field({}, description="Renamed tests: each old `test_id` with its new one.")
    infrastructure_patterns: list[str] = Field(
        [], description="Regular expressions. A failure whose message matches one becomes `INTERNAL_ERROR`."
    )

    @property
    def reading_choices(self) -> dict[str, Any]:
        """Return the settings that affect how an object is read. When one changes, objects are read again."""
        return self.model_dump(mode="json", include={"key_pattern", "date_order", "outcome_words"})

    @field_validator("key_pattern")
    @classmethod
    def _usable_pattern(cls, pattern: str | None) -> str | None:
        if not pattern or not pattern.strip():
            return None
        pattern = pattern.strip().replace("\\", "/").removeprefix("./").lstrip("/")
        check_pattern(pattern)
        # A pattern that ends at a folder means everything in that folder.
        return f"{pattern.rstrip('/')}/**" if pattern.endswith(("/", "}")) else pattern

    @field_validator("date_order", mode="before")
    @classmethod
    def _any_spelling(cls, order: object) -> object:
        return re.sub("[ _]", "-", order.strip().lower()) or None if isinstance(order, str) else order

    @field_validator("outcome_words", mode="before")
    @classmethod
    def _any_case(cls, words: object) -> object:
        return {word: str(name).strip().upper() for word, name in words.items()} if isinstance(words, dict) else words

    @field_validator("aliases")
    @classmethod
    def _followed_to_the_end(cls, aliases: dict[str, str]) -> dict[str, str]:
        if not all(aliases) or not all(aliases.values()):
            raise ValueError("a test id is empty")
        return {old: _last_name(old, aliases) for old in aliases}

    @field_validator("infrastructure_patterns")
    @classmethod
    def _usable_expressions(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                matches_everything = is_infrastructure("", [pattern])
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
            if matches_everything:
                raise ValueError(f"'{pattern}' matches an empty message, and so would hide real failures")
        return patterns


def _last_name(name: str, aliases: dict[str, str]) -> str:
    chain = [name]
    while (name := aliases[name]) in aliases:
        if name in chain:
            raise ValueError(f"the renames go in a circle: {' -> '.join([*chain, name])}")
        chain.append(name)
    return name
