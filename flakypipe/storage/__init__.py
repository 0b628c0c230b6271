"""Open a folder or an S3 prefix through one interface."""

from flakypipe.errors import StorageError
from flakypipe.storage.folder import FolderStore
from flakypipe.storage.store import Entry, Store

__all__ = ["Entry", "FolderStore", "Store", "open_store"]


def open_store(uri: str) -> Store:
    scheme, separator, rest = uri.partition("://")
    if not separator:
        return FolderStore(uri)
    if scheme.lower() == "file":
        return FolderStore(rest)
    if scheme.lower() == "s3":
        from flakypipe.storage.s3 import S3Store  # boto3 is slow to import.

        return S3Store(rest)
    advice = " Reach Google Cloud Storage as s3://, with AWS_ENDPOINT_URL." if scheme.lower() == "gs" else ""
    raise StorageError(f"{uri} is neither a folder nor an s3:// address.{advice}")
