"""Define the storage interface. Keys are relative and separated by slashes, and failures raise StorageError."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from flakypipe.errors import StorageError


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified_at: datetime
    # The version changes whenever the content does.
    version: str
    # The problem is a sentence on why the object cannot be read. It is empty if the listing shows no cause.
    problem: str = ""


@dataclass(frozen=True)
class PartialCopy:
    """A partial copy is a file of an object's size. Its end can be read at once, and other bytes after `fetch`."""

    path: Path
    fetch: Callable[[Iterable[range]], None] = lambda _ranges: None


class Store(ABC):
    """A store holds objects by key. It can be pickled, so that Spark can send it to executors."""

    uri: str

    @abstractmethod
    def entries(self, folder: str = "") -> Iterator[Entry]:
        """List every object below `folder`, in no particular order. Links are followed."""

    def own_entries(self, folder: str = "") -> Iterator[Entry]:
        """List as `entries` does, without following links. Nothing behind a link is ours to delete."""
        return self.entries(folder)

    @abstractmethod
    def read_versioned(self, key: str) -> tuple[bytes, str] | None:
        """Return the content and a token for `swap`, or None if there is no such object."""

    @abstractmethod
    def local_copy(self, key: str) -> AbstractContextManager[Path]:
        """Provide a file to read while the context is open. Raise UnreadableObject if this object is at fault."""

    def local_copies(self, entries: Iterable[Entry]) -> Iterator[AbstractContextManager[Path]]:
        """Yield a `local_copy` of each entry, in order. A remote store prefetches the next entries."""
        return (self.local_copy(entry.key) for entry in entries)

    @contextmanager
    def partial_copy(self, key: str) -> Iterator[PartialCopy]:
        """Provide a copy from which to read only some parts of an object. The object must never change."""
        with self.local_copy(key) as path:
            yield PartialCopy(path)

    def prefetching(self, keys: Iterable[str]) -> Iterator[str]:
        """Yield the same keys. A remote store meanwhile starts the `partial_copy` of the next keys."""
        return iter(keys)

    @abstractmethod
    def writing(self, key: str) -> AbstractContextManager[Path]:
        """Provide a file to fill. It appears under `key`, whole, when the context ends without an error."""

    @abstractmethod
    def swap(self, key: str, data: bytes, expected: str | None) -> None:
        """Write if the object's token is still `expected`, or raise WriteConflict. None expects no object."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete the object if it exists, unless it is behind a linked folder."""

    def delete_all(self, keys: Iterable[str]) -> None:
        """Delete the objects, in any order."""
        for key in keys:
            self.delete(key)

    def read(self, key: str) -> bytes | None:
        found = self.read_versioned(key)
        return found[0] if found else None

    def write(self, key: str, data: bytes) -> None:
        with self.writing(key) as file:
            file.write_bytes(data)

    def write_over_own(self, key: str, data: bytes, marker: bytes) -> None:
        """Write under a name that a user's file may have too. Only a file that holds `marker` is replaced."""
        earlier = self.read(key)
        if earlier and marker not in earlier:
            raise StorageError(f"{self.uri_of(key)} was not written by flakypipe. Move it, or choose another place.")
        self.write(key, data)

    def uri_of(self, key: str) -> str:
        return f"{self.uri}/{key}"

    def delta_options(self) -> dict[str, str]:
        """Return what the Delta library needs to reach the same place."""
        return {}
