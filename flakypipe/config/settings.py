"""All settings as one flat, validated object."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from flakypipe.config.judging import JudgingSettings
from flakypipe.config.pipeline import PipelineSettings
from flakypipe.config.reading import ReadingSettings
from flakypipe.config.rules import RuleSettings
from flakypipe.errors import ConfigError
from flakypipe.model.privacy import Anonymizer
from flakypipe.model.text import decode

DEFAULT_FILE = Path("flakypipe.toml")


class Settings(JudgingSettings, RuleSettings, ReadingSettings, PipelineSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLAKYPIPE_", env_ignore_empty=True, extra="forbid", frozen=True)

    anonymization_key: SecretStr | None = Field(
        None, description="The secret behind author pseudonyms. With none, authors are left out."
    )

    @property
    def anonymizer(self) -> Anonymizer | None:
        return Anonymizer(self.anonymization_key.get_secret_value()) if self.anonymization_key else None


def load_settings(file: Path | None = None, **flags: object) -> Settings:
    """A flag that is None was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    from_file = _read_file(file or DEFAULT_FILE) if file or DEFAULT_FILE.exists() else {}
    try:
        return Settings(**from_file | EnvSettingsSource(Settings)() | given)
    except ValidationError as error:
        raise ConfigError("; ".join(_describe(problem["loc"], problem["msg"]) for problem in error.errors())) from None
    except SettingsError as error:
        raise ConfigError(f"{error}. Write lists and tables in variables as JSON.") from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads("\n".join(decode(file.read_bytes()).splitlines()))
    except OSError as error:
        raise ConfigError(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.") from None
    return {name.lower().replace("-", "_"): value for name, value in values.items()}


def _describe(location: tuple[int | str, ...], problem: str) -> str:
    name = ".".join(map(str, location))
    if not location or location[0] in Settings.model_fields:
        return f"Setting {name}: {problem.removeprefix('Value error, ')}"
    similar = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f"There is no setting {name}" + (f" (did you mean {similar[0]}?)" if similar else "")
