"""The source that an upload goes to, and what happens when it cannot be reached."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flakypipe.config import Settings
from flakypipe.errors import ConfigError, StorageError
from flakypipe.storage import Store, open_store


def open_source(settings: Settings) -> Store:
    if not settings.source:
        raise ConfigError("Say where to upload with --to, FLAKYPIPE_SOURCE or the setting source.")
    return open_store(settings.source)


@contextmanager
def sparing_the_build(is_strict: bool, warn: Callable[[str], None]) -> Iterator[None]:
    """Losing one upload costs less than failing someone's build."""
    try:
        yield
    except StorageError as error:
        if is_strict:
            raise
        warn(f"Nothing was uploaded. {str(error).rstrip('.')}. With --strict, this fails the command.")
