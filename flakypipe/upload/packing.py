"""Write an upload, and store it once."""

import io
import tarfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flakypipe.errors import StorageError, WriteConflict
from flakypipe.readers.uploads.envelope import MANIFEST_NAME, Manifest
from flakypipe.storage import Store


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
    """False if the key is taken. The first upload stays, so that a repeat cannot move its results to a later day."""
    try:
        store.swap(key, data, None)
    except WriteConflict:
        if not _is_withdrawn(store, key):
            return False
        store.write(key, data)
    return True


def _is_withdrawn(store: Store, key: str) -> bool:
    """By the listing, since an uploader may not read."""
    with suppress(StorageError):
        return any(entry.key == key and not entry.size for entry in store.entries(key.rpartition("/")[0]))
    return False
