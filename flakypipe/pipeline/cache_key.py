"""A hash of all that makes the tables from the input. Under the same one, what follows from the same input is kept."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from flakypipe.config import Settings
from flakypipe.errors import FlakypipeError
from flakypipe.pipeline.intake.task import key_id
from flakypipe.readers.codeowners import CodeOwnersFile

# The layers in pyproject.toml keep the night from importing any other package.
_NIGHT = (
    "pipeline",
    "ranking",
    "history",
    "warehouse",
    "readers",
    "storage",
    "tables",
    "config",
    "core",
)
_NO_EFFECT = {
    "source",
    "warehouse",
    "engine",
    "spark_conf",
    "notify_to",
    "notify_owners",
    "anonymization_key",
}


def cache_key_of(settings: Settings) -> str:
    owners = None
    with suppress(FlakypipeError):  # The events say what is wrong with it.
        owners = settings.codeowners and CodeOwnersFile(settings.codeowners).lines
    inputs = _code_digest(), settings.model_dump_json(exclude=_NO_EFFECT), key_id(settings), owners
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


@cache
def _code_digest() -> str:
    """Unlike a version number, it cannot be forgotten when a rule is mended."""
    packages = (files("flakypipe") / name for name in _NIGHT)
    return hashlib.sha256(b"".join(source for package in packages for source in _sources(package))).hexdigest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name.endswith((".py", ".sql")):
            yield each.read_bytes()
        elif each.is_dir():
            yield from _sources(each)
