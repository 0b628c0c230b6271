"""Mask the job's secrets in copies of reports and archives. A file with no secret stays the same, byte for byte."""

import codecs
import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

from flakypipe.core.job_secrets import Secret, without
from flakypipe.errors import InputError
from flakypipe.readers.reports import limits, read_reports
from flakypipe.readers.reports.files import ReportFile

_DAMAGE = (EOFError, OSError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", b"<\0": "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", b"\0<": "utf-16-be"}


def masked_copy(file: ReportFile, secrets: Sequence[Secret], copy: Path, warn: Callable[[str], None]) -> ReportFile:
    """Return the file with its secrets masked. The content is written to `copy` if there is anything to mask."""
    if not secrets:
        return file
    original, chosen = file.path.read_bytes(), [secret for secret in secrets if not secret.is_plain]
    masker = _Masker(secrets)
    masked = masker.masked(original)
    for name in masker.unread:
        warn(f"What cannot be unpacked of {file.name}{name} is left out, since it may hold a secret.")
    # A secret that is a plain word may also be a test's name or part of the format. It stays if the results need it.
    if plain := [secret for secret in secrets if secret.is_plain and secret in masker.found]:
        results = _results(_Masker(chosen).masked(original), copy)
        for secret in plain:
            if _results(_Masker([*chosen, secret]).masked(original), copy) == results:
                chosen.append(secret)
            else:
                warn(f"The value of {secret.variable} stays in {file.name}: it is a plain word that the results need.")
        masked = _Masker(chosen).masked(original)
    if masked != original:
        copy.write_bytes(masked)
    return ReportFile(without(chosen, file.name), file.path if masked == original else copy)


def _results(data: bytes, scratch: Path) -> list[object] | None:
    scratch.write_bytes(data)
    try:
        return [
            (case.test_id, case.variant, case.file, case.outcome, case.duration_s, case.time, bool(case.message))
            for report in read_reports(scratch, "")
            for case in report.cases
        ]
    except InputError:
        return None


class _Masker:
    """A masker masks files and archives. It repacks without timestamps, so that a repeated upload is identical."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._secrets, self._room = secrets, limits.UNPACKED_BYTES
        self.found: set[Secret] = set()
        self.unread: list[str] = []

    def masked(self, data: bytes, name: str = "", layers: int = 0) -> bytes:
        if data.startswith(b"PAR1"):
            return data  # Parquet stores the length of each value, so masking would corrupt the file.
        if data.startswith(b"\x1f\x8b"):
            members, pack = self._read("", gzip.GzipFile(fileobj=io.BytesIO(data))), _gzip
        elif data.startswith(b"PK\x03\x04"):
            members, pack = self._zip_members(data, name), _zip
        elif data[257:262] == b"ustar" and b"\0" in data[:257]:
            members, pack = self._tar_members(data), _tar
        else:
            return self._masked_text(data)
        unread, unpacked = len(self.unread), []
        try:
            if layers == limits.PACKING_LAYERS:
                raise ValueError
            for member in members:
                unpacked.append(member)
        except _DAMAGE:
            self.unread.append(name)
        kept = [
            (without(self._secrets, member), self.masked(content, f"{name}!{member}".rstrip("!"), layers + 1))
            for member, content in unpacked
        ]
        return data if kept == unpacked and len(self.unread) == unread else pack(kept)

    def _masked_text(self, data: bytes) -> bytes:
        """Mask the secrets in a text. All other bytes stay as they are, even invalid ones."""
        encoding = _WIDE.get(data[:2], "utf-8") if len(data) % 2 == 0 else "utf-8"
        errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
        text = data.decode(encoding, errors)
        present = [secret for secret in self._secrets if any(secret.spans(text))]
        self.found.update(present)
        return without(present, text).encode(encoding, errors) if present else data

    def _zip_members(self, data: bytes, name: str) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.filelist:
                # Python unpacks the other methods with no bound on memory.
                if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    with suppress(*_DAMAGE):
                        yield from self._read(member.filename, cast(io.BufferedIOBase, archive.open(member)))
                        continue
                self.unread.append(f"{name}!{member.filename}")

    def _tar_members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from self._read(member.name, cast(io.BufferedIOBase, archive.extractfile(member)))

    def _read(self, name: str, packed: io.BufferedIOBase) -> Iterator[tuple[str, bytes]]:
        """Yield the member's name and content. If it is damaged, yield the content before the damage, then raise."""
        content = io.BytesIO()
        try:
            for chunk in iter(partial(packed.read1, limits.MIB), b""):
                self._room -= content.write(chunk)
                if self._room < 0:
                    raise MemoryError
        except MemoryError:
            raise ValueError from None
        except _DAMAGE:
            yield name, content.getvalue()
            raise
        yield name, content.getvalue()


def _gzip(members: list[tuple[str, bytes]]) -> bytes:
    return gzip.compress(b"".join(content for _, content in members), 6, mtime=0)


def _zip(members: list[tuple[str, bytes]]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _tar(members: list[tuple[str, bytes]]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
