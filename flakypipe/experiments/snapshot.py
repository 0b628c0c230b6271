"""Record the state and the content of the files that a run can change, before the run."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flakypipe.ci.git import Repository

# Installed code and compilers' caches are left alone. They are large, and what they hold follows from the sources.
_INSTALLED = ("node_modules", ".tox", ".nox", "site-packages")
_CACHES = (".git", "__pycache__", ".gradle", ".flakypipe")
# Of the files that git cannot restore, the smallest are copied, up to these limits.
_MOST_BYTES, _MOST_FILES = 50_000_000, 2000


class Stamp(NamedTuple):
    mode: int
    size: int = 0
    modified_ns: int = 0
    # A file's identity is its device and its inode.
    identity: tuple[int, int] = (0, 0)


class FileSnapshot:
    def __init__(
        self, root: Path, spared: Collection[Path], other_files: Callable[[], Iterable[Path]], folder: Path
    ) -> None:
        """The snapshot covers `root` without the folders in `spared`, and the files that `other_files` lists."""
        self.root, self.installed, self.spared = root, set[Path](), set(spared)
        self._other_files, self._repository = other_files, Repository(root)
        self.stamps = self.scan()
        entries = (entry.partition("\t") for entry in self._repository.try_run("ls-files", "-z", "--stage").split("\0"))
        self.tracked = {root / path: about.split()[1] for about, _, path in entries if path}
        edited = self._repository.try_run("diff-files", "-z", "--name-only").split("\0")
        self._blobs = self.tracked.copy()
        for name in edited:
            self._blobs.pop(root / name, None)
        self._copies: dict[Path, Path] = {}
        own = (path for path, stamp in self.stamps.items() if not stat.S_ISDIR(stamp.mode) and path not in self._blobs)
        room = _MOST_BYTES
        for number, path in enumerate(sorted(own, key=lambda path: self.stamps[path].size)[:_MOST_FILES]):
            if (room := room - self.stamps[path].size) >= 0:
                with suppress(OSError):
                    self._copies[path] = Path(shutil.copy2(path, folder / f"before-{number}", follow_symlinks=False))

    def scan(self) -> dict[Path, Stamp]:
        """Return the current stamp of each covered path. Each folder comes before its contents."""
        stamps: dict[Path, Stamp] = {}
        folders = [self.root]
        while folders:
            with suppress(OSError):
                for path in folders.pop().iterdir():
                    stamp = _stamp(path)
                    if not stamp or path in self.spared or (stat.S_ISDIR(stamp.mode) and self._is_left_alone(path)):
                        continue
                    stamps[path] = stamp
                    folders += [path] * stat.S_ISDIR(stamp.mode)
        others = (path.parent.resolve() / path.name for path in self._other_files())
        return stamps | {path: stamp for path in others if path not in self.spared and (stamp := _stamp(path))}

    def changes(self, stamps: dict[Path, Stamp]) -> list[Path]:
        """Return the paths that differ from the snapshot. An added or removed folder stands for its contents."""
        paths = {path for path in {*stamps, *self.stamps} if stamps.get(path) != self.stamps.get(path)}
        return sorted(path for path in paths if paths.isdisjoint(path.parents))

    def can_put_back(self, path: Path) -> bool:
        return path in self._copies or path in self._blobs or path not in self.stamps

    def put_back(self, top: Path) -> None:
        """Restore `top` from the snapshot, if nothing is there now. A file that was too large to copy stays missing."""
        if os.path.lexists(top):
            return
        is_folder = stat.S_ISDIR(self.stamps.get(top, Stamp(0)).mode)
        for path in [path for path in self.stamps if path.is_relative_to(top)] if is_folder else [top]:
            if not (stamp := self.stamps.pop(path, None)):
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISDIR(stamp.mode):
                path.mkdir()
            elif path in self._copies:
                shutil.copy2(self._copies[path], path, follow_symlinks=False)
            elif path in self._blobs:
                self._check_out(path, stamp)
            if new := _stamp(path):
                self.stamps[path] = new

    def spare(self, path: Path) -> None:
        self.spared.add(path)
        self.stamps = {other: stamp for other, stamp in self.stamps.items() if not other.is_relative_to(path)}

    def _check_out(self, path: Path, stamp: Stamp) -> None:
        content = self._repository.checked_out(self._blobs[path], path.relative_to(self.root).as_posix())
        if stat.S_ISLNK(stamp.mode):
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(stat.S_IMODE(stamp.mode))
            os.utime(path, ns=(stamp.modified_ns, stamp.modified_ns))

    def _is_left_alone(self, folder: Path) -> bool:
        if folder.name in _INSTALLED or any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta")):
            self.installed.add(folder)
            return True
        # pytest's cache can decide the order of the tests.
        return folder.name in _CACHES or (folder.name != ".pytest_cache" and os.path.lexists(folder / "CACHEDIR.TAG"))


def _stamp(path: Path) -> Stamp | None:
    """Return the path's stamp, or None if the path is missing or is a socket or a pipe."""
    with suppress(OSError):
        found = path.lstat()
        if stat.S_ISDIR(found.st_mode):
            return Stamp(stat.S_IFDIR)
        if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            return Stamp(found.st_mode, found.st_size, found.st_mtime_ns, (found.st_dev, found.st_ino))
    return None
