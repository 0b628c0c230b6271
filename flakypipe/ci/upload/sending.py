"""Pack an upload and store it once, without failing the build when the source cannot be reached."""

import hashlib
import io
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from flakypipe.config import Settings
from flakypipe.core.diagnoses import StoredDiagnosis
from flakypipe.errors import ConfigError, StorageError, WriteConflict
from flakypipe.readers.diagnosis_files import as_stored
from flakypipe.readers.uploads.envelope import MANIFEST_NAME, Manifest
from flakypipe.storage import Entry, FolderStore, Store, open_store


def open_source(settings: Settings) -> Store:
    if not settings.source:
        raise ConfigError("Say where to upload with --to, FLAKYPIPE_SOURCE or the setting source.")
    return open_store(settings.source)


def entries_if_any(store: Store, folder: str) -> list[Entry]:
    """List a folder of the source, which may not exist before the first upload."""
    is_new = isinstance(store, FolderStore) and not store.root.exists()
    return [] if is_new else list(store.entries(folder))


def sha256_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def warn_on_storage_error(is_strict: bool, warn: Callable[[str], None]) -> Iterator[None]:
    """Turn a storage error into a warning unless `is_strict`, since a lost upload costs less than a failed build."""
    try:
        yield
    except StorageError as error:
        if is_strict:
            raise
        warn(f"Nothing was uploaded. {str(error).rstrip('.')}. With --strict, this fails the command.")


def pack(manifest: Manifest, members: Iterable[tuple[str, Path | bytes]]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for name, content in [(MANIFEST_NAME, manifest.model_dump_json(indent=1).encode()), *members]:
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                entry = tarfile.TarInfo(name)
                entry.size = file.seek(0, io.SEEK_END)
                file.seek(0)
                archive.addfile(entry, file)
    return packed.getvalue()


def put_once(store: Store, key: str, data: bytes) -> bool:
    """Store the data, or return False if the key is taken, so that a repeat cannot move results to a later day."""
    try:
        store.swap(key, data, None)
    except WriteConflict:
        if not _is_withdrawn(store, key):
            return False
        store.write(key, data)
    return True


def _is_withdrawn(store: Store, key: str) -> bool:
    """Say whether the object was withdrawn (emptied). Use the listing, since an uploader may lack read access."""
    with suppress(StorageError):
        return any(entry.key == key and not entry.size for entry in store.entries(key.rpartition("/")[0]))
    return False


def store_diagnoses(settings: Settings, found: Sequence[StoredDiagnosis], warn: Callable[[str], None]) -> None:
    """Upload diagnoses for the nightly run. Permission to upload is enough, since a diagnosis mutes nothing."""
    if settings.source and found:
        data = as_stored(found)
        key = f"uploads/all.diagnoses/{found[0].found_at:%Y%m%dT%H%M%S}-{hashlib.sha256(data).hexdigest()[:16]}.json"
        try:
            put_once(open_source(settings), key, data)
        except StorageError as error:
            warn(f"What was found was not uploaded. {error}")
