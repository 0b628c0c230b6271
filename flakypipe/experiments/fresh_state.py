"""Give each rerun the files that the first run found, and afterwards restore those that the first run left.

The files are swapped in place, because installed packages and build tools know the work tree by its path.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from flakypipe.ci.git import Repository
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.experiments import set_aside
from flakypipe.experiments.set_aside import SetAside, move
from flakypipe.experiments.snapshot import FileSnapshot

if sys.platform != "win32":
    import fcntl

_LOCK_WAIT_S = 1800


class FreshState:
    def __init__(self, spared: Collection[Path], other_files: Callable[[], Iterable[Path]], folder: Path) -> None:
        """Note the files before the first run. `other_files` lists more files, which may be outside the project."""
        self.root, self._folder = Repository(Path.cwd()).root.resolve(), folder
        git_folder = Repository(self.root).try_run("rev-parse", "--absolute-git-dir")
        # A file that is renamed within one disk stays intact for any process that has it open.
        homes = [Path(git_folder or tempfile.gettempdir(), "flakypipe"), self.root / ".flakypipe"]
        self._home = next(it for it in homes if it.parent.stat().st_dev == self.root.stat().st_dev)
        self._lock = None if sys.platform == "win32" else os.open(self.root, os.O_RDONLY)
        if self._try_lock(is_exclusive=True) and git_folder:
            for journal in self._home.glob("*/journal.json"):
                SetAside(journal.parent).give_back(only_missing=True)
        self._wait_for_lock(is_exclusive=False)
        self._temporary = list(Path(tempfile.gettempdir()).iterdir())
        self._older_processes = list(Path("/proc").glob("[0-9]*"))
        is_project = not Path.home().is_relative_to(self.root)
        spared = [folder.resolve(), self._home, *spared]
        self._snapshot = FileSnapshot(self.root, spared, other_files, folder) if is_project else None
        self._aside: SetAside | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._changed_by_first: set[Path] = set()
        # For each path that only reruns changed, these hold how often it changed and where each version is now.
        self._times_changed, self._displaced = Counter[Path](), list[tuple[Path, Path]]()

    @property
    def installed(self) -> set[Path]:
        return self._snapshot.installed if self._snapshot else set()

    def rewind(self) -> dict[str, str]:
        """Reset the files for a rerun, and return variables that name a temporary folder as the first run found it."""
        if not (snapshot := self._snapshot):
            raise InputError(f"Reruns would move files about in {self.root}. Run the tests from a project's folder.")
        if self._aside:
            self._undo_rerun(snapshot, self._aside)
        else:
            self._set_first_run_aside(snapshot)
        temporary = Path(tempfile.mkdtemp(prefix="", dir=self._folder))
        for path in self._temporary:
            with suppress(OSError):
                if not path.name.startswith("pytest-of-"):  # pytest refuses a link there.
                    (temporary / path.name).symlink_to(path)
        return dict.fromkeys(("TMPDIR", "TEMP", "TMP") if sys.platform == "win32" else ["TMPDIR"], str(temporary))

    def watch(self, process_id: int) -> None:
        if self._watchdog and self._watchdog.stdin:
            with suppress(OSError):
                self._watchdog.stdin.write(b"%d\n" % process_id)

    def restore(self, outputs: Collection[Path]) -> str:
        """Restore the first run's files, and return a notice of any kept aside. The runner's `outputs` are not kept."""
        notice = ""
        if self._snapshot and self._aside and self._watchdog:
            try:
                self._undo_rerun(self._snapshot, self._aside)
            finally:
                self._aside.give_back()
                self._watchdog.communicate()
            notice = self._keep_or_return(self._snapshot, self._aside, {path.resolve() for path in outputs})
        if self._lock is not None:
            os.close(self._lock)
        return notice

    def _set_first_run_aside(self, snapshot: FileSnapshot) -> None:
        self._wait_for_lock(is_exclusive=True)
        self._spare_open_files(snapshot)
        self._home.mkdir(exist_ok=True)
        self._aside = SetAside(Path(tempfile.mkdtemp(prefix="", dir=self._home)))
        words = [sys.executable, "-I", set_aside.__file__, str(self._aside.folder)]
        self._watchdog = subprocess.Popen(words, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        self._changed_by_first = set(changes := snapshot.changes(snapshot.scan()))
        self._aside.take(changes)
        for path in changes:
            snapshot.put_back(path)

    def _spare_open_files(self, snapshot: FileSnapshot) -> None:
        """Spare files that older processes have open, such as the job's log or a database started before the tests."""
        opened = set()
        for process in self._older_processes:
            with suppress(OSError):
                for descriptor in (process / "fd").iterdir():
                    with suppress(OSError):
                        opened.add(((found := descriptor.stat()).st_dev, found.st_ino))
        tracked = {folder for path in snapshot.tracked for folder in path.parents} | {self.root, *self.root.parents}
        for path in [path for path, stamp in snapshot.scan().items() if stamp.identity in opened]:
            is_log = path.suffix in (".log", ".txt", ".out")
            folders = [] if is_log or not path.is_relative_to(self.root) else path.parents
            snapshot.spare([path, *(folder for folder in folders if folder not in tracked)][-1])

    def _undo_rerun(self, snapshot: FileSnapshot, aside: SetAside) -> None:
        for path in snapshot.changes(snapshot.scan()):
            if os.path.lexists(path):
                if self._changed_by_first.isdisjoint([path, *path.parents]):
                    self._times_changed[path] += 1
                    moved_to = aside.path_for(f"kept/{self._times_changed[path]}", path)
                    self._displaced.append((path, moved_to))
                else:
                    moved_to = Path(tempfile.mkdtemp(prefix="replaced-", dir=aside.folder), path.name)
                # With no copy to put in its place, a file is safest where it is.
                if snapshot.can_put_back(path) or path in self._changed_by_first:
                    move(path, moved_to)
            snapshot.put_back(path)

    def _keep_or_return(self, snapshot: FileSnapshot, aside: SetAside, outputs: set[Path]) -> str:
        """Keep or put back files that changed only during reruns, since someone else may have written them."""
        kept = set()
        for path, moved_to in self._displaced:
            files = {
                path / it.relative_to(moved_to)
                for it in [moved_to, *moved_to.rglob("*")]
                if it.is_symlink() or not it.is_dir()
            }
            if files <= outputs or ".pytest_cache" in path.parts or path.name.startswith(".coverage."):
                continue
            if path in snapshot.stamps and self._times_changed[path] == 1 and moved_to.is_file() and not path.is_dir():
                moved_to.replace(path)  # A test would have edited it in each rerun.
            elif os.path.lexists(moved_to):
                kept.add(path)
        for folder in aside.folder.iterdir():
            if folder.name != "kept" or not kept:
                shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            aside.folder.rmdir()
            self._home.rmdir()
        moved = f"{counted(len(kept), 'file')} changed only during the reruns, such as {min(kept, default='')}."
        return f"{moved} Those versions are kept in {aside.folder / 'kept'}." if kept else ""

    def _wait_for_lock(self, *, is_exclusive: bool) -> None:
        """Wait for the work tree's lock. First runs may share a work tree, but reruns need it to themselves."""
        deadline = time.monotonic() + _LOCK_WAIT_S
        while not self._try_lock(is_exclusive=is_exclusive):
            if time.monotonic() > deadline:
                raise InputError(f"Another `flakypipe test` is still using {self.root}.")
            time.sleep(0.2)

    def _try_lock(self, *, is_exclusive: bool) -> bool:
        try:
            if self._lock is not None and sys.platform != "win32":
                fcntl.flock(self._lock, fcntl.LOCK_UN)
                fcntl.flock(self._lock, (fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except OSError as error:
            # Some network disks have no locks.
            return not isinstance(error, BlockingIOError)
        return True
