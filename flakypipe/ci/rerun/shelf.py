"""The reports of each run of the command: only those that it wrote, kept where no later run can overwrite them."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from flakypipe.readers.reports.files import ReportFile, files_matching, is_report_file, report_name
from flakypipe.readers.reports.retries import work_of

Stamps = dict[Path, tuple[int, ...]]


class Shelf:
    def __init__(self, patterns: Sequence[str], folder: Path) -> None:
        self._patterns, self._folder = patterns, folder
        self._count = 0
        # Where each report of the first run lay, and its copy.
        self._originals: dict[Path, Path] = {}

    def stamps(self) -> Stamps:
        stamps: Stamps = {}
        for file in (file for pattern in self._patterns for file in files_matching(pattern, lambda _text: None)):
            with suppress(OSError):
                status = file.stat()
                stamps[file] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        return stamps

    def take_first(self, before: Stamps, warn: Callable[[str], None]) -> list[ReportFile]:
        files = self._written_since(before, warn)
        copies = list(map(self._copy, files))
        self._originals = {file.path: copy.path for file, copy in zip(files, copies, strict=True)}
        return copies

    def take_rerun(self, before: Stamps, warn: Callable[[str], None]) -> list[ReportFile]:
        """Leaves the first run's reports as they were, and none beside them."""
        files = self._written_since(before, warn)
        copies = list(map(self._copy, files))
        for file in files:
            file.path.unlink()
        after = self.stamps()
        for path, copy in self._originals.items():
            if path not in after or after[path] != before.get(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, path)
        return copies

    def _written_since(self, before: Stamps, warn: Callable[[str], None]) -> list[ReportFile]:
        stamps, found = self.stamps(), dict[Path, ReportFile]()
        for pattern in self._patterns:
            files = files_matching(pattern, warn)
            written = [file for file in files if stamps.get(file) != before.get(file) and is_report_file(file, warn)]
            if not written:
                warn(f"The command wrote no test report to {pattern}.{' What lies there is older.' * bool(files)}")
            for file in written:
                found.setdefault(file.resolve(), ReportFile(report_name(file), file))
        return list(found.values())

    def _copy(self, file: ReportFile) -> ReportFile:
        self._count += 1
        return ReportFile(file.name, Path(shutil.copy2(file.path, self._folder / f"report-{self._count}")))


def as_attempt(name: str, number: int) -> str:
    """A name by which triage and the night take a report for a later attempt of the one called `name`."""
    work = PurePosixPath(work_of(name))
    return str(work.with_name(f"{work.stem}.attempt-{number}{work.suffix}"))
