"""Find the reports that a command line names."""

import glob
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from flakypipe.errors import InputError
from flakypipe.readers.content import Content
from flakypipe.readers.reports import is_report, read_reports
from flakypipe.readers.reports.artifacts import REPORT_SUFFIXES, STILLBORN, is_stillborn
from flakypipe.readers.reports.detection import reader_for
from flakypipe.storage.walking import walk


@dataclass(frozen=True)
class ReportFile:
    name: str
    path: Path


def find_reports(
    patterns: Iterable[str], warn: Callable[[str], None], is_also_wanted: Callable[[Path], bool] = lambda _: False
) -> list[ReportFile]:
    """Files, folders and wildcards. Only reports leave the machine, whatever else lies beside them."""
    found: dict[Path, ReportFile] = {}
    for pattern in patterns:
        files = files_matching(pattern, warn)
        reports = [file for file in files if is_report_file(file, warn) or is_also_wanted(file)]
        if not reports:
            warn(
                f"{pattern} holds no test report."
                if files or Path(pattern).is_dir()
                else f"There is no file {pattern}."
            )
        for file in reports:
            found.setdefault(file.resolve(), ReportFile(report_name(file), file))
    return list(found.values())


def files_matching(pattern: str, warn: Callable[[str], None]) -> list[Path]:
    # Windows shells and quoted arguments leave wildcards to us.
    matches = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    paths = [Path(match) for match in matches if match]
    return [file for path in paths for file in (_files_in(path, warn) if path.is_dir() else [path]) if file.is_file()]


def _files_in(folder: Path, warn: Callable[[str], None]) -> list[Path]:
    """Linked folders too: Bazel's logs are behind a link."""
    files = []
    for entry in walk(folder, "", follow_links=True):
        path = folder / entry.key
        if not entry.problem:
            files.append(path)
        elif path.suffix.lower() in REPORT_SUFFIXES or (os.path.isdir(path) and not path.is_symlink()):  # noqa: PTH112
            warn(f"{path} is left out: {entry.problem}")
    return sorted(files)


def is_report_file(file: Path, warn: Callable[[str], None]) -> bool:
    try:
        head = Content.of(file).head
        if is_stillborn(file.name, head):
            raise InputError(STILLBORN)
        # An archive has to show a report: most that lie in a build folder are jars and traces.
        return reader_for(head) is not None or (is_report(head) and any(read_reports(file, file.name)))
    except (OSError, InputError) as error:
        warn(f"{file} is left out: {error.strerror if isinstance(error, OSError) else error}")
        return False


def report_name(file: Path) -> str:
    path = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    name = "/".join(part for part in path.parts if part not in ("..", path.anchor))
    return name.encode(errors="replace").decode()
