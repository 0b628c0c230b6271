"""Find the reports in a plain, compressed or archived file. A member's name is only a label, never a path."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, cast

from flakypipe.core.text import decode
from flakypipe.errors import InputError
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.detection import HEAD_BYTES, head_as_text, is_table, read_report, reader_for
from flakypipe.readers.reports.formats import allure
from flakypipe.readers.reports.report import CUT_SHORT, Report
from flakypipe.readers.reports.unknown import UNKNOWN_FORMAT, UnknownReport, is_broken_report, looks_like_report

AnyReport = Report | UnknownReport

_DECOMPRESSORS: dict[re.Pattern[bytes], Callable[[IO[bytes]], io.BufferedIOBase]] = {
    re.compile(rb"\x1f\x8b"): lambda stream: gzip.GzipFile(fileobj=stream, mode="rb"),
    re.compile(rb"BZh[1-9]1AY&SY"): bz2.BZ2File,
    re.compile(rb"\xfd7zXZ\0"): lzma.LZMAFile,
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_UNREAD_ARCHIVES = {
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"7z\xbc\xaf": "7-Zip",
    b"Rar!\x1a": "RAR",
    b"\x04\x22\x4d\x18": "LZ4",
}
_ARCHIVE_NAME = re.compile(r"\.(?:zip|tgz|tar(?:\.\w+)?|(?:xml|json|trx)\.(?:gz|xz|bz2))$", re.IGNORECASE)
# Files with these names hold no report, so damage to them does not matter.
_ORDINARY_NAME = re.compile(r"\.(?:log|txt|html|js|css|svg|csv|prof|pprof|sql)(?:\.\d+)?\.(?:gz|xz|bz2|zst|lz4)$")
# The bz2 module reports damage as an OSError, and so does gzip.
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class _Refused(Exception):
    """The whole file is past a limit. This is not an InputError, so that a member's error handler cannot catch it."""

    def __init__(self, limit: int, unit: str) -> None:
        super().__init__(str(limits.PastLimit(limit, unit)))


def is_report(head: bytes) -> bool:
    """Say whether a file that starts with these 64 KiB is a test report, an archive or a compressed file."""
    return _is_packed(head) or reader_for(head) is not None


def read_reports(file: Path, name: str) -> Iterator[Report]:
    """Yield a file's reports. If it has none or is past a limit, raise InputError before yielding anything."""
    found = unpack(file, name)
    reports = [entry for entry in found if isinstance(entry, Report)]
    if not reports:
        raise InputError(UNKNOWN_FORMAT if found else "It holds no test report in a format that flakypipe reads.")
    for entry in found:
        if isinstance(entry, Report):
            yield entry
        elif not entry.is_covered_by(reports):
            yield Report(entry.name, problem=UNKNOWN_FORMAT)


def unpack(file: Path, name: str) -> list[AnyReport]:
    """Read all the reports in a file. An ordinary file, or an archive of such files, has none."""
    try:
        with file.open("rb") as stream:
            return list(_Unpacker().read(stream, name, layers=0))
    except _Refused as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None


def _is_packed(head: bytes) -> bool:
    is_tar = head[257:262] == b"ustar" and b"\0" in head[:257]
    return is_tar or head.startswith(_ZIP) or any(magic.match(head) for magic in _DECOMPRESSORS)


def _is_worth_reading(head: bytes, name: str) -> bool:
    """Say whether a file may hold results. Raise InputError if it may, but is damaged or cannot be opened."""
    if is_report(head):
        return True
    if allure.is_side_file(name) or _ORDINARY_NAME.search(name):
        return False
    for magic, kind in _UNREAD_ARCHIVES.items():
        if head.startswith(magic):
            raise InputError(f"It is a {kind} archive, which flakypipe cannot open. Unpack it, or use zip or tar.gz.")
    text = head_as_text(head)
    if looks_like_report(text) and not is_table(text):
        return True
    if is_broken_report(name, text, is_whole_file=len(head) < HEAD_BYTES):
        raise InputError("It is named like a report, and is empty or damaged.")
    return False


class _Unpacker:
    def __init__(self) -> None:
        self.unpacked_bytes = self.members = self.attempts = 0

    def read(self, stream: IO[bytes], name: str, layers: int) -> Iterator[AnyReport]:
        """Yield the reports in a seekable stream."""
        head = stream.read(HEAD_BYTES)
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if _is_packed(head):
            if layers == limits.PACKING_LAYERS:
                raise _Refused(limits.PACKING_LAYERS, "layers of archives and compression")
            yield from self._open(stream, head, name, layers + 1)
        elif reader := reader_for(head):
            if size > limits.REPORT_BYTES:
                raise limits.PastLimit(limits.REPORT_BYTES, "for one report")
            report = read_report(reader, stream, name)
            self.attempts += len(report.cases)
            if self.attempts > limits.ATTEMPTS:
                raise _Refused(limits.ATTEMPTS, "attempts")
            yield report
        elif _is_worth_reading(head, name):
            yield UnknownReport.of(name, decode(stream.read(limits.REPORT_BYTES)))
        elif _ARCHIVE_NAME.search(name):
            raise InputError("It is named like an archive, and is empty or damaged.")

    def _open(self, stream: IO[bytes], head: bytes, name: str, layers: int) -> Iterator[AnyReport]:
        for magic, decompressor in _DECOMPRESSORS.items():
            if magic.match(head):
                with decompressor(stream) as packed:
                    yield from self._unpack(packed, name, layers)
                return
        yield from (self._zip if head.startswith(_ZIP) else self._tar)(stream, name, layers)

    def _zip(self, stream: IO[bytes], name: str, layers: int) -> Iterator[AnyReport]:
        try:
            archive = zipfile.ZipFile(_with_short_reads(stream))
        except (*_DAMAGE, ValueError, NotImplementedError):
            raise InputError("The zip archive is damaged or cut short.") from None
        self._count_members(len(archive.filelist))
        for member in archive.filelist:
            label = f"{name}!{member.filename}"
            # Python unpacks the other methods with no bound on memory.
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                yield Report(label, problem="It is encrypted, or compressed by a method other than deflate.")
                continue
            try:
                with archive.open(member) as packed:
                    yield from self._member(cast(io.BufferedIOBase, packed), label, layers)
            except (*_DAMAGE, ValueError, NotImplementedError):
                yield Report(label, problem="It is damaged.")

    def _tar(self, stream: IO[bytes], name: str, layers: int) -> Iterator[AnyReport]:
        try:
            with tarfile.open(fileobj=_with_short_reads(stream), mode="r:", errors="replace") as archive:
                for member in archive:
                    self._count_members(1)
                    if member.isfile():
                        packed = cast(io.BufferedIOBase, archive.extractfile(member))
                        yield from self._member(packed, f"{name}!{member.name}", layers)
        except (*_DAMAGE, ValueError, RecursionError):
            yield Report(name, problem="The archive is damaged or cut short; the reports before that point were kept.")

    def _member(self, packed: io.BufferedIOBase, name: str, layers: int) -> Iterator[AnyReport]:
        try:
            yield from self._unpack(packed, name, layers)
        except InputError as error:
            yield Report(name, problem=str(error))

    def _unpack(self, packed: io.BufferedIOBase, name: str, layers: int) -> Iterator[AnyReport]:
        """Unpack a stream, then yield its reports. Parsing comes last, so an oversized file is refused quickly."""
        with SpooledTemporaryFile(16 * limits.MIB) as copy:
            is_whole = self._copy(packed, copy, HEAD_BYTES)
            copy.seek(0)
            head = copy.read()
            if not _is_worth_reading(head, name):
                if not is_whole and not _ORDINARY_NAME.search(name):
                    raise InputError("It is damaged or cut short.")
                return
            limit = limits.UNPACKED_BYTES if _is_packed(head) else limits.REPORT_BYTES
            is_whole = is_whole and self._copy(packed, copy, limit + 1)
            copy.seek(0)
            is_listed_as_partial = False
            for report in self.read(copy, name, layers):
                is_listed_as_partial |= isinstance(report, Report) and report.name == name and bool(report.problem)
                yield report
            if not is_whole and not is_listed_as_partial:
                yield Report(name, problem=CUT_SHORT)

    def _copy(self, packed: io.BufferedIOBase, copy: IO[bytes], up_to: int) -> bool:
        """Copy until `up_to` bytes, the end or any damage, and say whether there was no damage."""
        try:
            while (room := up_to - copy.tell()) > 0 and (chunk := packed.read1(min(room, limits.MIB))):
                self.unpacked_bytes += copy.write(chunk)
                if self.unpacked_bytes > limits.UNPACKED_BYTES:
                    raise _Refused(limits.UNPACKED_BYTES, "after decompression")
        except _DAMAGE:
            return False
        return True

    def _count_members(self, count: int) -> None:
        self.members += count
        if self.members > limits.ARCHIVE_MEMBERS:
            raise _Refused(limits.ARCHIVE_MEMBERS, "archive members")


class _ShortReads:
    """This stream caps reads, as zipfile and tarfile read an index or header whole, whatever size it claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int = -1) -> bytes:
        if size > limits.ARCHIVE_INDEX_BYTES:
            raise _Refused(limits.ARCHIVE_INDEX_BYTES, "for the list of archive members")
        return self._stream.read(size if size >= 0 else limits.ARCHIVE_INDEX_BYTES)


def _with_short_reads(stream: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], _ShortReads(stream))
