"""Errors that a user can act on. The command line prints them as one message, with no traceback."""


class FlakypipeError(Exception):
    """The base of every expected error."""


class ConfigError(FlakypipeError):
    """A setting is missing or cannot be used."""


class StorageError(FlakypipeError):
    """A folder or bucket cannot be reached, read or written."""


class UnreadableObject(StorageError):
    """One object cannot be read now, though the store is fine. The message is the cause, and names no key."""


class WriteConflict(StorageError):
    """Another writer got there first."""


class InputError(FlakypipeError):
    """A file cannot be read. The message says why and never quotes an author."""


class QualityError(FlakypipeError):
    """A blocking check failed, so nothing was published."""


class EngineError(FlakypipeError):
    """Spark could not start, or the engine could not finish a task or a query."""


class OlderThanRelease(FlakypipeError):
    """The run is for an earlier day than the published tables. It publishes nothing, which is no failure."""
