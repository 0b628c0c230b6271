"""Load all settings into one flat, validated object."""

import difflib
import json
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar, get_origin

from pydantic import BaseModel, Field, SecretStr, TypeAdapter, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from flakypipe.config.night import JudgingSettings, PipelineSettings, RuleSettings
from flakypipe.config.reading import ReadingSettings
from flakypipe.config.uses import (
    ExportingSettings,
    NotifyingSettings,
    ReportingSettings,
    RerunningSettings,
    SelectingSettings,
    TriagingSettings,
)
from flakypipe.core.privacy import Anonymizer
from flakypipe.core.text import decode
from flakypipe.errors import ConfigError

Group = TypeVar("Group", bound=BaseModel)

DEFAULT_FILE = Path("flakypipe.toml")
# No-break spaces pasted from a web page are safe to replace before a line's first quote and after its last.
_OUTSIDE_QUOTES = re.compile(r"""^[^"']+|(?<=["'])[^"']+$""")
_NO_EFFECT_ON_TABLES = {
    "source",
    "warehouse",
    "engine",
    "spark_conf",
    "notify_to",
    "notify_owners",
    "tickets_token",
    "anonymization_key",
}


class Settings(
    NotifyingSettings,
    ReportingSettings,
    ExportingSettings,
    TriagingSettings,
    RerunningSettings,
    SelectingSettings,
    JudgingSettings,
    RuleSettings,
    ReadingSettings,
    PipelineSettings,
    BaseSettings,
):
    model_config = SettingsConfigDict(env_prefix="FLAKYPIPE_", env_ignore_empty=True, extra="forbid", frozen=True)

    anonymization_key: SecretStr | None = Field(
        None, description="The secret behind author pseudonyms. With none, authors are left out."
    )

    @property
    def anonymizer(self) -> Anonymizer | None:
        return Anonymizer(self.anonymization_key.get_secret_value()) if self.anonymization_key else None

    def of_tables(self) -> "Settings":
        """Return a copy with only the settings that the tables follow from. It holds no secret."""
        return Settings.model_construct(**{name: value for name, value in self if name not in _NO_EFFECT_ON_TABLES})

    def only(self, group: type[Group]) -> Group:
        """Return one group of the settings, so that no secret is sent to an executor."""
        return group(**self.model_dump(include=set(group.model_fields)))


def load_settings(file: Path | None = None, **flags: object) -> Settings:
    """Load the settings from flags, then variables, then the file. A flag that is None counts as not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    from_file = _read_file(file or DEFAULT_FILE) if file or DEFAULT_FILE.exists() else {}
    try:
        values = from_file | EnvSettingsSource(Settings)() | given
        for name, value in values.items():
            _check_text(name, value)
        return Settings(**{name: _as_keyword(name, value) for name, value in values.items()})
    except ValidationError as error:
        raise ConfigError("; ".join(_describe(problem["loc"], problem["msg"]) for problem in error.errors())) from None
    except SettingsError as error:
        raise ConfigError(f"{error}. Write lists and tables in variables as JSON.") from None
    except RecursionError:
        raise ConfigError("A setting is nested too deeply.") from None


def _check_text(name: str, value: object) -> None:
    """Refuse NULs and surrogates. Python turns a flag's or variable's non-UTF-8 bytes into unstorable surrogates."""
    if re.search(r"[\ud800-\udfff]|(?<!\\)\\u0000", json.dumps(value, ensure_ascii=False, default=str)):
        raise ConfigError(f"Setting {name}: it holds a NUL, or bytes that are not UTF-8.")


def _read_file(file: Path) -> dict[str, Any]:
    try:
        lines = re.split(r"\r\n?|\n", decode(file.read_bytes() or b"\n"))
        plain = (_OUTSIDE_QUOTES.sub(lambda part: part[0].replace("\xa0", " "), line) for line in lines)
        values = tomllib.loads("\n".join(plain))
    except OSError as error:
        raise ConfigError(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except RecursionError:
        raise ConfigError(f"{file} is nested too deeply to be a settings file.") from None
    except ValueError as error:
        advice = "Text goes in straight quotes, and in single ones if it has backslashes."
        raise ConfigError(f"{file} is not valid TOML: {error}. {advice}") from None
    settings = {_setting_name(name): value for name, value in values.items()}
    for table, entries in settings.items():
        if isinstance(entries, dict) and (strays := [name for name in entries if _is_setting(name, entries[name])]):
            raise ConfigError(f"In {file}, the setting {strays[0]} is inside [{table}]. Move it above every [heading].")
    return settings


def _setting_name(typed: str) -> str:
    return typed.lower().replace("-", "_")


def _is_setting(typed: str, value: object) -> bool:
    """Say whether an entry of a table is a misplaced setting.

    A project or a test may be called `engine` too. So a name of one word, or one with a list such as a project's
    patterns, counts only if the value is valid for the setting.
    """
    if not (field := Settings.model_fields.get(name := _setting_name(typed))):
        return False
    if "_" in name and not isinstance(value, list):
        return True
    try:
        TypeAdapter(field.rebuild_annotation()).validate_python(_as_keyword(name, value))
    except ValidationError:
        return False
    return True


def _as_keyword(name: str, value: Any) -> Any:
    """Lower-case the value of a setting that is a choice among fixed words, so that it may be typed in any case."""
    field = Settings.model_fields.get(name)
    is_choice = field is not None and get_origin(field.annotation) is Literal
    return value.strip().lower() if is_choice and isinstance(value, str) else value


def _describe(location: tuple[int | str, ...], problem: str) -> str:
    name = ".".join(map(str, location))
    if not location or location[0] in Settings.model_fields:
        return f"Setting {name}: {problem.removeprefix('Value error, ')}"
    similar = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f"There is no setting {name}" + (f" (did you mean {similar[0]}?)" if similar else "")
