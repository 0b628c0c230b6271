"""Store objects in a folder of a file system."""

import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from flakypipe.errors import StorageError, UnreadableObject, WriteConflict
from flakypipe.storage.store import Entry, Store
from flakypipe.storage.walking import NOT_A_FILE, cause_of, walk

# A file's name has this suffix while it is being written, and keeps it if the writer is killed.
UNFINISHED = ".flakypipe-unfinished"


class FolderStore(Store):
    def __init__(self, path: str | Path) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path raises on a loop or an unknown ~name)
        self.uri = str(self.root)

    def entries(self, folder: str = "") -> Iterator[Entry]:
        return self._listed(folder, follow_links=True)

    def own_entries(self, folder: str = "") -> Iterator[Entry]:
        return iter(()) if self._is_linked(self.root / folder) else self._listed(folder, follow_links=False)

    def _listed(self, folder: str, follow_links: bool) -> Iterator[Entry]:
        with self._storage_errors():
            if not self.root.is_dir():
                raise StorageError(f"There is no folder {self.root}.")
            if (self.root / folder).is_dir():
                yield from walk(self.root, folder, follow_links)

    def uri_of(self, key: str) -> str:
        """Return the path with links resolved, so that a link from the source into the warehouse is recognised."""
        return os.path.realpath(self.root / key)

    def read_versioned(self, key: str) -> tuple[bytes, str] | None:
        with self._storage_errors(), suppress(FileNotFoundError):
            if not stat.S_ISREG((self.root / key).stat().st_mode):
                raise StorageError(f"Cannot use {self.root / key}. {NOT_A_FILE}")
            data = (self.root / key).read_bytes()
            return data, hashlib.sha256(data).hexdigest()
        return None

    @contextmanager
    def local_copy(self, key: str) -> Iterator[Path]:
        path = self.root / key
        try:
            if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
                raise UnreadableObject(NOT_A_FILE)
            path.open("rb").close()
        except OSError as error:
            with self._storage_errors():
                os.scandir(self.root).close()
            raise UnreadableObject(cause_of(error, path)) from error
        yield path

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        target = self.root / key
        unfinished = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{UNFINISHED}")
        with self._storage_errors():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield unfinished
                with unfinished.open("rb+") as file:
                    os.fsync(file.fileno())
                unfinished.replace(target)
            finally:
                unfinished.unlink(missing_ok=True)

    def swap(self, key: str, data: bytes, expected: str | None) -> None:
        with self._storage_errors(), FileLock(self.root / f"{key}.lock"):
            found = self.read_versioned(key)
            if (found[1] if found else None) != expected:
                raise WriteConflict(f"{self.uri_of(key)} was changed by another writer.")
            self.write(key, data)

    def delete(self, key: str) -> None:
        if self._is_linked((self.root / key).parent):
            return
        with self._storage_errors():
            (self.root / key).unlink(missing_ok=True)
        if "/" in key:
            with suppress(OSError):  # The folder may still hold other files.
                (self.root / key).parent.rmdir()

    def _is_linked(self, folder: Path) -> bool:
        return Path(os.path.realpath(folder)) != folder

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot use {error.filename or self.root}: {error.strerror or error}.") from error
