"""What flakypipe asks of storage. Keys are relative and separated by slashes; trouble raises StorageError."""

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
    # Changes whenever the content does.
    version: str
    # Why it cannot be read, in a sentence; empty if the listing shows no cause.
    problem: str = ""


@dataclass(frozen=True)
class PartialCopy:
    """A file of an object's size. Its end can be read at once, and other bytes once they are fetched."""

    path: Path
    fetch: Callable[[Iterable[range]], None] = lambda _ranges: None


class Store(ABC):
    """Stores can be pickled, so that Spark can send them to executors."""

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
        """Give a file to read while the context lasts. Raise UnreadableObject if this object is at fault."""

    def local_copies(self, entries: Iterable[Entry]) -> Iterator[AbstractContextManager[Path]]:
        """Yield a `local_copy` of each, in order. A remote store fetches the next ones meanwhile."""
        return (self.local_copy(entry.key) for entry in entries)

    @contextmanager
    def partial_copy(self, key: str) -> Iterator[PartialCopy]:
        """Use this in place of `local_copy` to read parts of an object that never changes."""
        with self.local_copy(key) as path:
            yield PartialCopy(path)

    def expecting(self, keys: Iterable[str]) -> Iterator[str]:
        """Yield the same keys. A remote store starts the `partial_copy` of the next ones meanwhile."""
        return iter(keys)

    @abstractmethod
    def writing(self, key: str) -> AbstractContextManager[Path]:
        """Give a file to fill. It appears under `key`, whole, when the context ends without an error."""

    @abstractmethod
    def swap(self, key: str, data: bytes, expected: str | None) -> None:
        """Write if the object still has the token `expected` (None: is still absent), or raise WriteConflict."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """An absent object is no error. What lies behind a linked folder is left alone."""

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

    def write_over_own(self, key: str, data: bytes, signature: bytes) -> None:
        """Write under a name that a user's file may have too. Only a file that holds `signature` is replaced."""
        earlier = self.read(key)
        if earlier and signature not in earlier:
            raise StorageError(f"{self.uri_of(key)} was not written by flakypipe. Move it, or choose another place.")
        self.write(key, data)

    def uri_of(self, key: str) -> str:
        return f"{self.uri}/{key}"

    def delta_options(self) -> dict[str, str]:
        """Return what the Delta library needs to reach the same place."""
        return {}
