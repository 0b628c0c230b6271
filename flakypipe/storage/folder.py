"""A store on a file system."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from flakypipe.errors import StorageError, WriteConflict
from flakypipe.storage.store import Entry, Store

# Ends the name of a file while it is written, and after its writer was killed.
UNFINISHED = ".flakypipe-unfinished"


class FolderStore(Store):
    def __init__(self, path: str | Path) -> None:
        self.root = Path(path).expanduser().resolve()
        self.uri = str(self.root)

    def entries(self, folder: str = "") -> Iterator[Entry]:
        if not self.root.is_dir():
            raise StorageError(f"There is no folder {self.root}.")
        if not (self.root / folder).is_dir():
            return
        with self._explained():
            for parent, _, names in os.walk(self.root / folder, onerror=_raise):
                prefix = Path(parent).relative_to(self.root)
                for name in names:
                    with suppress(FileNotFoundError):  # Deleted since it was listed, or a dangling link.
                        stat = Path(parent, name).stat()
                        modified_at = datetime.fromtimestamp(stat.st_mtime, UTC)
                        version = f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
                        yield Entry((prefix / name).as_posix(), stat.st_size, modified_at, version)

    def read_versioned(self, key: str) -> tuple[bytes, str] | None:
        with self._explained(), suppress(FileNotFoundError):
            data = (self.root / key).read_bytes()
            return data, hashlib.sha256(data).hexdigest()
        return None

    @contextmanager
    def local_copy(self, key: str) -> Iterator[Path]:
        with self._explained():
            (self.root / key).open("rb").close()
        yield self.root / key

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        target = self.root / key
        unfinished = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{UNFINISHED}")
        with self._explained():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield unfinished
                with unfinished.open("rb+") as file:
                    os.fsync(file.fileno())
                unfinished.replace(target)
            finally:
                unfinished.unlink(missing_ok=True)

    def swap(self, key: str, data: bytes, expected: str | None) -> None:
        with self._explained(), FileLock(self.root / f"{key}.lock"):
            found = self.read_versioned(key)
            if (found[1] if found else None) != expected:
                raise WriteConflict(f"{self.uri_of(key)} was changed by another writer.")
            self.write(key, data)

    def delete(self, key: str) -> None:
        with self._explained():
            (self.root / key).unlink(missing_ok=True)
        if "/" in key:
            with suppress(OSError):  # It still holds other files.
                (self.root / key).parent.rmdir()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot use {error.filename or self.root}: {error.strerror or error}.") from error


def _raise(error: OSError) -> None:
    raise error
