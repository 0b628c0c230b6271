"""Define the errors that a user can act on. The command line prints each as one message, with no traceback."""


class FlakypipeError(Exception):
    """Every expected error derives from this class."""


class ConfigError(FlakypipeError):
    """A setting is missing or cannot be used."""


class StorageError(FlakypipeError):
    """A folder or bucket cannot be reached, read or written."""


class UnreadableObject(StorageError):
    """One object cannot be read now, though the store is fine. The message is the cause, and names no key."""


class WriteConflict(StorageError):
    """A conditional write failed because another writer changed the object first."""


class InputError(FlakypipeError):
    """A file cannot be read. The message says why and never quotes an author."""


class QualityError(FlakypipeError):
    """A blocking check failed, so nothing was published."""


class EngineError(FlakypipeError):
    """Spark could not start, or the engine could not finish a task or a query."""


class OlderThanRelease(FlakypipeError):
    """The run is for an earlier day than the published tables. It publishes nothing, which is no failure."""
