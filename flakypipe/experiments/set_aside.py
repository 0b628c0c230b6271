"""Move the first run's files out of the way of reruns. Files are only ever renamed, so a kill loses none.

As a script, this file waits until the gate ends in any way, then moves them back. It imports nothing of flakypipe.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp


class SetAside:
    def __init__(self, folder: Path) -> None:
        self.folder, self._journal = folder, folder / "journal.json"

    def take(self, paths: list[Path]) -> None:
        """Set aside the paths that the first run made, changed or deleted."""
        self._journal.write_text(json.dumps(list(map(str, paths))))
        for path in paths:
            if os.path.lexists(path):
                move(path, self.path_for("first", path))
            else:
                (marker := self.path_for("deleted", path)).parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    def give_back(self, *, only_missing: bool = False) -> None:
        """Move the first run's files back. The call can be repeated after an interruption."""
        for path in map(Path, json.loads(self._journal.read_bytes()) if self._journal.exists() else ()):
            first, deleted = self.path_for("first", path), self.path_for("deleted", path)
            if os.path.lexists(path) and (os.path.lexists(first) or deleted.exists()) and not only_missing:
                move(path, Path(mkdtemp(prefix="replaced-", dir=self.folder), path.name))
            if os.path.lexists(first) and not os.path.lexists(path):
                move(first, path)
            deleted.unlink(missing_ok=True)
        self._journal.unlink(missing_ok=True)

    def path_for(self, kind: str, path: Path) -> Path:
        return self.folder.joinpath(kind, *path.parts[1:])


def move(path: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, to)


if __name__ == "__main__":
    # The gate sends the process id of each runner that it starts. A runner that outlived the gate would go on writing.
    if (runner := int(["0", *sys.stdin][-1])) and hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(runner, signal.SIGKILL)
    SetAside(Path(sys.argv[1])).give_back()
