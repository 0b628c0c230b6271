"""List a folder tree, including its links, special files and unreadable files."""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from flakypipe.storage.store import Entry

NOT_A_FILE = "It is a pipe, a socket, a device or a folder, not a file."
_LOOP = "It is a link that leads back to itself."


def walk(root: Path, folder: str, follow_links: bool) -> Iterator[Entry]:
    """Yield an entry per file. List each folder once, by its real path if possible, so a new link changes no key."""
    top = root / folder
    seen: set[tuple[int, int]] = set()
    folders, links = deque([top]), deque[Path]()
    while folders or links:
        parent = (folders or links).popleft()
        try:
            status = parent.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            names = sorted(os.listdir(parent))  # noqa: PTH208
        except OSError as error:
            if parent == top:
                raise
            yield from _unreadable(root, parent, f"The folder cannot be listed: {error.strerror}.")
            continue
        for path in map(parent.joinpath, names):
            try:
                status = path.stat()
            except OSError as error:
                yield from _unreadable(root, path, cause_of(error, path))
                continue
            if not stat.S_ISDIR(status.st_mode):
                yield _entry(root, path, status, "" if stat.S_ISREG(status.st_mode) else NOT_A_FILE)
            elif not path.is_symlink():
                folders.append(path)
            elif follow_links and _leads_back(root, path):
                yield from _unreadable(root, path, _LOOP)
            elif follow_links:
                links.append(path)


def cause_of(error: OSError, path: Path) -> str:
    if error.errno == errno.ELOOP:
        return _LOOP
    if error.errno == errno.ENOENT:
        return "It is a link to nothing." if os.path.islink(path) else "It was deleted after it was listed."  # noqa: PTH114
    return f"It cannot be read: {error.strerror or error}."


def _leads_back(root: Path, link: Path) -> bool:
    target = link.resolve()
    return any((root / above).resolve().is_relative_to(target) for above in link.relative_to(root).parents)


def _unreadable(root: Path, path: Path, problem: str) -> Iterator[Entry]:
    with suppress(FileNotFoundError):  # The file was deleted after it was listed.
        try:
            status = path.lstat()
        except PermissionError:
            status = path.parent.stat()
        yield _entry(root, path, status, problem)


def _entry(root: Path, path: Path, status: os.stat_result, problem: str) -> Entry:
    name = path.relative_to(root).as_posix()
    key = os.fsencode(name).decode(errors="backslashreplace")
    if key != name:
        problem = problem or "Its name is not UTF-8. Rename it."
    version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Entry(key, 0 if problem else status.st_size, datetime.fromtimestamp(status.st_mtime, UTC), version, problem)
