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

_NO_INGREDIENTS = {"source", "warehouse", "engine", "spark_conf", "notify_to", "notify_owners", "anonymization_key"}


def recipe_of(settings: Settings) -> str:
    owners = None
    with suppress(FlakypipeError):  # The events say what is wrong with it.
        owners = settings.codeowners and CodeOwnersFile(settings.codeowners).lines
    ingredients = _code_digest(), settings.model_dump_json(exclude=_NO_INGREDIENTS), key_id(settings), owners
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32]


@cache
def _code_digest() -> str:
    """Unlike a version number, it cannot be forgotten when a rule is mended."""
    return hashlib.sha256(b"".join(_sources(files("flakypipe")))).hexdigest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name.endswith((".py", ".sql")):
            yield each.read_bytes()
        elif each.is_dir():
            yield from _sources(each)
