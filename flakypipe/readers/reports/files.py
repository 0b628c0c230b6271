"""Find the reports that a command line names."""

import glob
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flakypipe.errors import InputError
from flakypipe.readers.reports.artifacts import read_reports, unpack
from flakypipe.readers.reports.detection import HEAD_BYTES, reader_for
from flakypipe.readers.reports.formats import allure
from flakypipe.readers.reports.report import Report
from flakypipe.readers.reports.unknown import REPORT_SUFFIXES, UNKNOWN_FORMAT, UnknownReport
from flakypipe.storage.walking import walk


@dataclass(frozen=True)
class ReportFile:
    name: str
    path: Path


def find_reports(
    patterns: Iterable[str],
    warn: Callable[[str], None],
    is_also_wanted: Callable[[Path], bool] = lambda _: False,
    refuse: Callable[[str], None] | None = None,
) -> list[ReportFile]:
    """Find reports in files, folders and wildcards. Other files are left out, so they never leave the machine.

    `warn` is called for each pattern with no report. `refuse`, or else `warn`, is called for each file that may hold
    results and cannot be read.
    """
    search = _Search(refuse or warn)
    for pattern in patterns:
        files = files_matching(pattern, warn)
        if not [file for file in files if search.add(file, is_also_wanted)] and not allure.is_side_file(pattern):
            is_there = files or Path(pattern).is_dir()
            warn(f"{pattern} holds no test report." if is_there else f"There is no file {pattern}.")
    return search.finish()


def reports_among(files: Iterable[Path], warn: Callable[[str], None]) -> list[ReportFile]:
    """Pick the reports from the files of one run, and warn of those that cannot be read."""
    search = _Search(warn)
    for file in files:
        search.add(file)
    return search.finish()


class _Search:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._found: dict[Path, ReportFile] = {}
        self._unknown: list[UnknownReport] = []

    def add(self, file: Path, is_also_wanted: Callable[[Path], bool] = lambda _: False) -> bool:
        """Keep the file if it is wanted, and say whether it is wanted or is a report in an unknown format."""
        try:
            with file.open("rb") as stream:
                is_wanted = reader_for(stream.read(HEAD_BYTES)) is not None
            # An archive counts only if it holds a report, because most in a build folder are jars and traces.
            contents = [] if is_wanted else unpack(file, str(file))
        except (OSError, InputError) as error:
            self._warn(f"{file} is left out: {error.strerror if isinstance(error, OSError) else error}")
            return False
        if is_wanted or any(isinstance(entry, Report) for entry in contents) or is_also_wanted(file):
            self._found.setdefault(file.resolve(), ReportFile(report_name(file), file))
            return True
        self._unknown += [entry for entry in contents if isinstance(entry, UnknownReport)]
        return bool(contents)

    def finish(self) -> list[ReportFile]:
        reports: list[Report] = []
        for file in self._found.values() if self._unknown else ():
            with suppress(InputError):  # The caller reports the error when it reads the file.
                reports += read_reports(file.path, file.name)
        for unknown in dict.fromkeys(self._unknown):
            if not unknown.is_covered_by(reports):
                self._warn(f"{unknown.name} is left out: {UNKNOWN_FORMAT}")
        return list(self._found.values())


def files_matching(pattern: str, warn: Callable[[str], None]) -> list[Path]:
    # Windows shells and quoted arguments leave wildcards to us.
    matches = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    paths = [Path(match) for match in matches if match]
    return [file for path in paths for file in (_files_in(path, warn) if path.is_dir() else [path]) if file.is_file()]


def _files_in(folder: Path, warn: Callable[[str], None]) -> list[Path]:
    """List the files under a folder. Links are followed, because Bazel's logs are behind one."""
    files = []
    for entry in walk(folder, "", follow_links=True):
        path = folder / entry.key
        if not entry.problem:
            files.append(path)
        elif path.suffix.lower() in REPORT_SUFFIXES or (os.path.isdir(path) and not path.is_symlink()):  # noqa: PTH112
            warn(f"{path} is left out: {entry.problem}")
    return sorted(files)


def report_name(file: Path) -> str:
    path = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    name = "/".join(part for part in path.parts if part not in ("..", path.anchor))
    return name.encode(errors="replace").decode()
