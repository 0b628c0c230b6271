"""Finds the reports in a plain, gzipped or archived file. A member's name is only ever a label, never a path."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, cast

from flakypipe.errors import InputError
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.detection import HEAD_BYTES, read_report, reader_for
from flakypipe.readers.reports.report import CUT_SHORT, Report

REPORT_SUFFIXES = (".xml", ".trx", ".tap")
STILLBORN = "It is named like a report, and is empty."

_NO_ROOT = re.compile(rb"[\s\xef\xbb\xbf]*+(?:<\?xml[^>]*+>?\s*+)?")
_GZIP = b"\x1f\x8b"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError)
_FORMATS = "JUnit XML, go test -json, Bazel build events, CTRF, Playwright JSON, TRX, NUnit, xUnit.net, TestNG or TAP"


class _Refused(Exception):
    """A limit on the whole file, which no handler for one member may swallow."""

    def __init__(self, limit: int, unit: str) -> None:
        super().__init__(str(limits.PastLimit(limit, unit)))


def is_report(head: bytes) -> bool:
    """Whether a file that starts with these 64 KiB is a test report or an archive."""
    return _is_archive(head) or reader_for(head) is not None


def is_stillborn(name: str, head: bytes) -> bool:
    """Whether a runner opened this report and died before it wrote the root element."""
    return name.lower().endswith(REPORT_SUFFIXES) and bool(_NO_ROOT.fullmatch(head))


def read_reports(file: Path, name: str) -> Iterator[Report]:
    """Raises InputError, before yielding anything, for a file that holds no report or is past a limit."""
    try:
        with file.open("rb") as stream:
            reports = list(_Unpacker().read(stream, name, layers=0))
    except _Refused as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    if not reports:
        raise InputError(f"It holds no test report in a known format ({_FORMATS}).")
    yield from reports


def _is_archive(head: bytes) -> bool:
    return head.startswith(_ZIP) or (head[257:262] == b"ustar" and b"\0" in head[:257])


class _Unpacker:
    def __init__(self) -> None:
        self.unpacked_bytes = self.members = self.attempts = 0

    def read(self, stream: IO[bytes], name: str, layers: int) -> Iterator[Report]:
        """The reports in a seekable stream."""
        head = stream.read(HEAD_BYTES)
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if head.startswith(_GZIP) or _is_archive(head):
            if layers == limits.PACKING_LAYERS:
                raise _Refused(limits.PACKING_LAYERS, "layers of archives and compression")
            opener = self._gzip if head.startswith(_GZIP) else self._zip if head.startswith(_ZIP) else self._tar
            yield from opener(stream, name, layers + 1)
        elif reader := reader_for(head):
            if size > limits.REPORT_BYTES:
                raise limits.PastLimit(limits.REPORT_BYTES, "for one report")
            report = read_report(reader, stream, name)
            self.attempts += len(report.cases)
            if self.attempts > limits.ATTEMPTS:
                raise _Refused(limits.ATTEMPTS, "attempts")
            yield report

    def _gzip(self, stream: IO[bytes], name: str, layers: int) -> Iterator[Report]:
        with gzip.GzipFile(fileobj=stream, mode="rb") as packed:
            yield from self._unpack(packed, name, layers)

    def _zip(self, stream: IO[bytes], name: str, layers: int) -> Iterator[Report]:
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

    def _tar(self, stream: IO[bytes], name: str, layers: int) -> Iterator[Report]:
        try:
            with tarfile.open(fileobj=_with_short_reads(stream), mode="r:", errors="replace") as archive:
                for member in archive:
                    self._count_members(1)
                    if member.isfile():
                        packed = cast(io.BufferedIOBase, archive.extractfile(member))
                        yield from self._member(packed, f"{name}!{member.name}", layers)
        except (*_DAMAGE, ValueError, RecursionError):
            yield Report(name, problem="The archive is damaged or cut short; the reports before that point were kept.")

    def _member(self, packed: io.BufferedIOBase, name: str, layers: int) -> Iterator[Report]:
        try:
            yield from self._unpack(packed, name, layers)
        except InputError as error:
            yield Report(name, problem=str(error))

    def _unpack(self, packed: io.BufferedIOBase, name: str, layers: int) -> Iterator[Report]:
        """Unpacking comes before any parsing, so that a file past a limit is refused at the speed of zlib."""
        with SpooledTemporaryFile(16 * limits.MIB) as copy:
            is_whole = self._copy(packed, copy, HEAD_BYTES)
            copy.seek(0)
            head = copy.read()
            is_packed = head.startswith(_GZIP) or _is_archive(head)
            if not is_packed and not reader_for(head):
                if not is_whole:
                    raise InputError("It is damaged or cut short.")
                if is_stillborn(name, head):
                    raise InputError(STILLBORN)
                return
            limit = limits.UNPACKED_BYTES if is_packed else limits.REPORT_BYTES
            is_whole = is_whole and self._copy(packed, copy, limit + 1)
            copy.seek(0)
            is_listed_as_partial = False
            for report in self.read(copy, name, layers):
                is_listed_as_partial |= report.name == name and report.problem is not None
                yield report
            if not is_whole and not is_listed_as_partial:
                yield Report(name, problem=CUT_SHORT)

    def _copy(self, packed: io.BufferedIOBase, copy: IO[bytes], up_to: int) -> bool:
        """Keeps what comes before any damage, and says whether there was none."""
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
    """zipfile and tarfile read an index or header whole, at whatever size the archive claims for it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int = -1) -> bytes:
        if size > limits.ARCHIVE_INDEX_BYTES:
            raise _Refused(limits.ARCHIVE_INDEX_BYTES, "for the list of archive members")
        return self._stream.read(size if size >= 0 else limits.ARCHIVE_INDEX_BYTES)


def _with_short_reads(stream: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], _ShortReads(stream))
