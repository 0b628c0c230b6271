"""Open an upload, which is a tar.gz whose first member is its manifest."""

import json
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

from pydantic import Field, TypeAdapter

from flakypipe.errors import InputError
from flakypipe.readers.content import Content
from flakypipe.readers.reports import Case, Report, read_reports
from flakypipe.readers.uploads.manifest import FORMAT_VERSION, GitManifest, RunManifest, StoredReport

MANIFEST_NAME = "flakypipe-upload.json"
MAX_MANIFEST_BYTES = 64 << 20
DAMAGED = "It is an upload that is damaged or cut short. Delete it and upload again."

Manifest = RunManifest | GitManifest
Members = Iterator[IO[bytes]]

_MANIFEST: TypeAdapter[Manifest] = TypeAdapter(Annotated[Manifest, Field(discriminator="kind")])


def is_upload(head: bytes) -> bool:
    return head.startswith(MANIFEST_NAME.encode() + b"\0")


@contextmanager
def open_upload(content: Content) -> Iterator[tuple[Manifest, Members]]:
    """Provide the manifest and stream the other members in order. Member names are never used as paths."""
    try:
        with content.open() as file, tarfile.open(fileobj=file, mode="r|") as archive:
            members = (member for entry in archive if entry.isfile() and (member := archive.extractfile(entry)))
            yield _manifest(next(members, None)), members
    except tarfile.TarError:
        raise InputError(DAMAGED) from None


def reports_in(manifest: RunManifest, members: Members) -> Iterator[Report]:
    if missing := manifest.missing_report:
        yield Report(missing.test_id, cases=[Case(missing.test_id, missing.outcome, message=missing.message)])
    for name, file in unpacked(manifest.reports, members):
        try:
            yield from read_reports(file, name)
        except InputError as error:
            yield Report(name, problem=str(error))


def unpacked(files: list[StoredReport], members: Members) -> Iterator[tuple[str, Path]]:
    """Yield each file's name with a temporary copy of the next member. Each copy overwrites the previous one."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "member")
        for stored in files:
            if (member := next(members, None)) is None:
                raise InputError(DAMAGED)
            with copy.open("wb") as file:
                shutil.copyfileobj(member, file)
            yield stored.name, copy


def _manifest(member: IO[bytes] | None) -> Manifest:
    try:
        fields = json.loads(member.read(MAX_MANIFEST_BYTES) if member else b"")
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError("It was uploaded in a newer format than this flakypipe reads. Upgrade flakypipe here.")
        return _MANIFEST.validate_python(fields)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(DAMAGED) from None
