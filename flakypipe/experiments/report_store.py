"""Collect only the reports that a run wrote, and copy them to where no later run can overwrite them."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

from flakypipe.readers.reports.files import ReportFile, files_matching, reports_among
from flakypipe.readers.reports.retries import retry_key


class ReportStore:
    """A store collects one run's reports. It is made just before the run, to note which files are there already."""

    def __init__(self, patterns: Sequence[str], folder: Path) -> None:
        self._patterns, self._folder = patterns, folder
        self._before = self._stamps()

    def take(self, warn: Callable[[str], None], *, needs_each_pattern: bool) -> list[ReportFile]:
        fresh = [file for file, stamp in self._stamps(warn).items() if stamp != self._before.get(file)]
        reports = reports_among(fresh, warn)
        written = {report.path.resolve() for report in reports}
        for pattern in self._patterns if needs_each_pattern else ():
            files = {file.resolve() for file in files_matching(pattern, lambda _text: None)}
            if files.isdisjoint(written):
                warn(f"The command wrote no test report to {pattern}.{' What lies there is older.' * bool(files)}")
        copies = Path(mkdtemp(dir=self._folder))
        return [ReportFile(it.name, Path(shutil.copy2(it.path, copies / str(at)))) for at, it in enumerate(reports)]

    def _stamps(self, warn: Callable[[str], None] = lambda _text: None) -> dict[Path, tuple[int, ...]]:
        stamps: dict[Path, tuple[int, ...]] = {}
        for file in (file for pattern in self._patterns for file in files_matching(pattern, warn)):
            with suppress(OSError):
                status = file.stat()
                stamps[file] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        return stamps


def as_attempt(name: str, number: int) -> str:
    """Return a name that makes triage and the night read a report as a later attempt of the report called `name`."""
    first = PurePosixPath(retry_key(name))
    return str(first.with_name(f"{first.stem}.attempt-{number}{first.suffix}"))
