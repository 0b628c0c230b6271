"""Take the reports out of a downloaded artifact. Nothing else in it is stored."""

import shutil
import zipfile
import zlib
from pathlib import Path

from flakypipe.errors import InputError
from flakypipe.readers.reports import is_report, limits
from flakypipe.readers.reports.detection import HEAD_BYTES
from flakypipe.readers.reports.files import ReportFile, find_reports


def reports_of(download: Path, name: str) -> list[ReportFile]:
    """They are put beside `download` under numbers, since a member's name is no safe path."""
    with download.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    try:
        files = _members(download) if is_zip else [ReportFile(name, download)]
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError):
        raise InputError("The zip archive is damaged or cut short.") from None
    return [file for file in files if find_reports([str(file.path)], lambda _warning: None)]


def _members(download: Path) -> list[ReportFile]:
    files, room = [], limits.UNPACKED_BYTES
    with zipfile.ZipFile(download) as archive:
        if len(archive.filelist) > limits.ARCHIVE_MEMBERS:
            raise limits.PastLimit(limits.ARCHIVE_MEMBERS, "archive members")
        for number, member in enumerate(archive.filelist):
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                continue  # Python unpacks the other methods with no bound on memory.
            with archive.open(member) as packed:
                head = packed.read(HEAD_BYTES)
                if not is_report(head) and not member.filename.endswith((".gz", ".tgz")):
                    continue
                if (room := room - member.file_size) < 0:
                    raise limits.PastLimit(limits.UNPACKED_BYTES, "after decompression")
                files.append(ReportFile(member.filename, download.with_name(str(number))))
                with files[-1].path.open("wb") as copy:
                    copy.write(head)
                    shutil.copyfileobj(packed, copy)
    return files
