"""Store objects on S3 or a compatible server. Credentials, region and endpoint come from boto3's usual places."""

import logging
import mimetypes
import os
import random
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache, cached_property, lru_cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    NoCredentialsError,
    ResponseStreamingError,
)
from botocore.loaders import create_loader

from flakypipe.errors import StorageError, UnreadableObject, WriteConflict
from flakypipe.storage.store import Entry, PartialCopy, Store

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

log = logging.getLogger("flakypipe")
T = TypeVar("T")
R = TypeVar("R")

# Google Cloud Storage and other compatible servers refuse the checksums that boto3 adds by default.
_NO_EXTRA_CHECKSUMS = Config(request_checksum_calculation="when_required", response_checksum_validation="when_required")
# Prefetched objects wait in memory, so a task holds at most about _IN_FLIGHT * _SMALL_BYTES bytes.
_IN_FLIGHT, _SMALL_BYTES = 16, 8 * 2**20
_TAIL_BYTES, _TAILS_KEPT, _GAP_BYTES, _TRIES = 2**20, 128, 2**17, 3
_CONFIG = Config(retries={"mode": "standard"}, connect_timeout=10, max_pool_connections=2 * _IN_FLIGHT)
# Sessions share the service descriptions, since parsing them takes most of the time to create a client.
_SERVICE_DESCRIPTIONS = create_loader()
_REFUSALS = {"403", "AccessDenied", "ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch"}
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_CONFLICTS = {"PreconditionFailed", "NoSuchKey"}
# S3 answers 409 when two writes overlap. That does not say whether either succeeded, so the write is retried.
_PAUSES_AFTER_409_S = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
_OBJECT_FAULTS = {
    "InvalidObjectState": "It is archived, as in Glacier. Restore it to have it read.",
    **dict.fromkeys(("403", "AccessDenied"), "The credentials may not read it. Check the policy and its KMS key."),
    **dict.fromkeys(("404", "NoSuchKey"), "It was deleted after it was listed."),
    **dict.fromkeys(
        ("400", "InvalidRequest", "KMS.DisabledException", "KMS.KMSInvalidStateException", "KMS.NotFoundException"),
        "It cannot be read, as when the key that it is encrypted under is not at hand.",
    ),
}


@cache
def _executor_client(**connection: Any) -> "S3Client":
    """Return a cached client. Each task gets a new copy of the store, and a new client costs more than many tasks."""
    return _new_client(_new_session(), **connection)


def _new_session() -> boto3.Session:
    """Return a session that looks up the credentials and the endpoint again."""
    session = botocore.session.get_session()
    session.register_component("data_loader", _SERVICE_DESCRIPTIONS)
    return boto3.Session(botocore_session=session)


def _new_client(session: boto3.Session, **connection: Any) -> "S3Client":
    client: S3Client = session.client("s3", config=_CONFIG, **connection)
    if not _is_amazon(client) and not os.environ.get("AWS_REQUEST_CHECKSUM_CALCULATION"):
        client = session.client("s3", config=_CONFIG.merge(_NO_EXTRA_CHECKSUMS), **connection)
    return client


def _is_amazon(client: "S3Client") -> bool:
    return ".amazonaws.com" in client.meta.endpoint_url


def _in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, Future[R]]]:
    """Yield each item with its future, in order, while threads work on the next items."""
    begun = deque[tuple[T, Future[R]]]()
    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        for item in items:
            begun.append((item, pool.submit(work, item)))
            if len(begun) > _IN_FLIGHT:
                yield begun.popleft()
        yield from begun


def _requests_for(ranges: Iterable[range], before: int) -> list[str]:
    """Return HTTP ranges up to `before`. Close ranges are merged, since a small gap costs less than a request."""
    joined: list[list[int]] = []
    for start, stop in sorted((each.start, min(each.stop, before)) for each in ranges if each.start < before):
        if joined and start - joined[-1][1] <= _GAP_BYTES and stop - joined[-1][0] <= _SMALL_BYTES:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    return [f"{start}-{stop - 1}" for start, stop in joined]


class S3Store(Store):
    def __init__(self, bucket_and_prefix: str) -> None:
        self.bucket, _, prefix = bucket_and_prefix.strip("/").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        self.uri = f"s3://{self.bucket}/{prefix}".rstrip("/")
        self._connection: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Executors get the driver's endpoint and any keys from its environment. They resolve a role themselves."""
        keys = {name.lower(): os.environ[name] for name in _KEYS if os.environ.get(name)}
        connection = {"region_name": self.client.meta.region_name, "endpoint_url": self.custom_endpoint, **keys}
        return {"bucket": self.bucket, "prefix": self.prefix, "uri": self.uri, "_connection": connection}

    @cached_property
    def session(self) -> boto3.Session:
        return _new_session()

    @cached_property
    def client(self) -> "S3Client":
        try:
            return _executor_client(**self._connection) if self._connection else _new_client(self.session)
        except (BotoCoreError, ValueError) as error:
            raise StorageError(f"Cannot use {self.uri}: {error}") from error

    @cached_property
    def region(self) -> str:
        """Ask the bucket for its region. Unlike boto3, the Delta library follows no redirect to the right region."""
        with self._storage_errors():
            try:
                headers = self.client.head_bucket(Bucket=self.bucket)["ResponseMetadata"]["HTTPHeaders"]
            except ClientError as error:  # A refusal names the region too.
                headers = error.response["ResponseMetadata"]["HTTPHeaders"]
        configured = self.client.meta.region_name.replace("aws-global", "us-east-1")
        return headers.get("x-amz-bucket-region") or configured

    @property
    def custom_endpoint(self) -> str | None:
        endpoint = self.client.meta.endpoint_url
        return None if endpoint.endswith(".amazonaws.com") and ".vpce." not in endpoint else endpoint

    def delta_options(self) -> dict[str, str]:
        options = {"aws_region": self.region, "aws_endpoint_url": self.custom_endpoint}
        if (self.custom_endpoint or "").startswith("http:"):
            options["aws_allow_http"] = "true"
        if credentials := self.session.get_credentials():
            keys = credentials.get_frozen_credentials()
            options |= zip(map(str.lower, _KEYS), (keys.access_key, keys.secret_key, keys.token), strict=True)
        return {name: value for name, value in options.items() if value}

    def entries(self, folder: str = "") -> Iterator[Entry]:
        prefix = f"{self.prefix}{folder}/" if folder else self.prefix
        with self._storage_errors():
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
            for item in (item for page in pages for item in page.get("Contents", [])):
                if not item["Key"].endswith("/"):
                    yield Entry(item["Key"].removeprefix(self.prefix), item["Size"], item["LastModified"], item["ETag"])

    def read_versioned(self, key: str) -> tuple[bytes, str] | None:
        with self._storage_errors():
            try:
                response = self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)
            except self.client.exceptions.NoSuchKey:
                return None
            return response["Body"].read(), response["ETag"]

    def local_copy(self, key: str) -> AbstractContextManager[Path]:
        return self._copy(key, partial(self._small_content, self.client, key))

    def local_copies(self, entries: Iterable[Entry]) -> Iterator[AbstractContextManager[Path]]:
        client = self.client
        fetched = _in_threads(lambda entry: self._small_content(client, entry.key) if entry.size else b"", entries)
        return (self._copy(entry.key, content.result) for entry, content in fetched)

    @contextmanager
    def partial_copy(self, key: str) -> Iterator[PartialCopy]:
        with tempfile.TemporaryDirectory() as folder:
            with self._object_errors():
                tail_at, tail = self._tail(key)
            path = Path(folder, "object")

            def put(start: int, content: bytes) -> None:
                with path.open("r+b") as file:
                    file.seek(start)
                    file.write(content)

            def fetch(ranges: Iterable[range]) -> None:
                with self._object_errors(), ThreadPoolExecutor(_IN_FLIGHT) as pool:
                    list(pool.map(lambda each: put(*self._range(key, each)), _requests_for(ranges, tail_at)))

            path.touch()
            put(tail_at, tail)
            yield PartialCopy(path, fetch)

    def prefetching(self, keys: Iterable[str]) -> Iterator[str]:
        for key, tail in _in_threads(self._tail, keys):
            tail.exception()  # This only waits. The object's reader gets any error again, and explains it.
            yield key

    @cached_property
    def _tail(self) -> Callable[[str], tuple[int, bytes]]:
        """Return a cached reader of each object's last bytes. A night rereads its small tables, which fit whole."""
        self.client  # noqa: B018 (create the client now, so that threads do not race to create it)
        return lru_cache(_TAILS_KEPT)(partial(self._range, wanted=f"-{_TAIL_BYTES}"))

    def _range(self, key: str, wanted: str) -> tuple[int, bytes]:
        """Return the content's offset and the content. Retry a truncated response, since boto3 does not."""
        for tries_left in reversed(range(_TRIES)):
            try:
                response = self.client.get_object(Bucket=self.bucket, Key=self.prefix + key, Range=f"bytes={wanted}")
                start = re.search(r"\d+", response.get("ContentRange", "0"))
                return int(start[0]) if start else 0, response["Body"].read()
            except (IncompleteReadError, ResponseStreamingError):
                if not tries_left:
                    raise
            except ClientError as error:
                if error.response["Error"]["Code"] != "InvalidRange":
                    raise
                break
        return 0, b""  # An empty object has no range.

    def _small_content(self, client: "S3Client", key: str) -> bytes | None:
        """Fetch in one request. Return None for a large object or a broken stream, which `_copy` downloads."""
        response = client.get_object(Bucket=self.bucket, Key=self.prefix + key)
        with closing(response["Body"]) as body, suppress(BotoCoreError):
            return body.read() if response["ContentLength"] <= _SMALL_BYTES else None
        return None

    @contextmanager
    def _copy(self, key: str, small_content: Callable[[], bytes | None]) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "object")
            with self._object_errors():
                if (content := small_content()) is None:
                    self.client.download_file(self.bucket, self.prefix + key, str(file))
                else:
                    file.write_bytes(content)
            yield file

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "object")
            yield file
            # A browser shows the report only if it is served as HTML.
            content_type = {"ContentType": mimetypes.guess_type(key)[0] or "application/octet-stream"}
            with self._storage_errors():
                self.client.upload_file(str(file), self.bucket, self.prefix + key, content_type)

    def swap(self, key: str, data: bytes, expected: str | None) -> None:
        conflict = WriteConflict(f"{self.uri_of(key)} was changed by another writer.")
        with self._storage_errors():
            if not _is_amazon(self.client) and self._has_visibly_changed(key, expected):
                raise conflict
            try:
                self._put_if(key, data, expected)
            except ClientError as error:
                if error.response["Error"]["Code"] not in _CONFLICTS:
                    raise
                if not self._holds(key, data):  # A retry after a lost reply conflicts with our own write.
                    raise conflict from None

    def _has_visibly_changed(self, key: str, expected: str | None) -> bool:
        """Say whether the ETag has changed. Some servers ignore a write's condition, so this check narrows the race."""
        if expected and "storage.googleapis.com" in self.client.meta.endpoint_url:
            log.warning("Google Cloud Storage ignores S3's conditional writes. Never let two runs overlap on it.")
        with suppress(ClientError):  # The object is absent, or these credentials can only put.
            return self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)["ETag"] != expected
        return False

    def _put_if(self, key: str, data: bytes, expected: str | None) -> None:
        condition: dict[str, Any] = {"IfMatch": expected} if expected else {"IfNoneMatch": "*"}
        for pause in (*_PAUSES_AFTER_409_S, None):
            try:
                self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data, **condition)
                return
            except ClientError as error:
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status == HTTPStatus.NOT_IMPLEMENTED:
                    raise StorageError(
                        f"The server of {self.uri} lacks conditional writes, which are needed."
                    ) from error
                if status != HTTPStatus.CONFLICT or pause is None:
                    raise
                time.sleep(random.uniform(pause / 2, pause))

    def _holds(self, key: str, data: bytes) -> bool:
        try:
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read() == data
        except ClientError as error:
            if error.response["Error"]["Code"] not in _OBJECT_FAULTS:  # Write-only credentials get these errors too.
                raise
            return False

    def delete(self, key: str) -> None:
        with self._storage_errors():
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def delete_all(self, keys: Iterable[str]) -> None:
        for _, deleting in _in_threads(self.delete, keys):
            deleting.result()

    @contextmanager
    def _object_errors(self) -> Iterator[None]:
        with self._storage_errors():
            try:
                yield
            except ClientError as error:
                if cause := _OBJECT_FAULTS.get(error.response["Error"]["Code"]):
                    raise UnreadableObject(cause) from error
                raise

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except NoCredentialsError as error:
            raise StorageError(
                f"No credentials for {self.uri}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            ) from error
        except ClientError as error:
            code = error.response["Error"]["Code"]
            if code == "NoSuchBucket":
                raise StorageError(f"There is no bucket {self.bucket}.") from error
            if code in _REFUSALS:
                raise StorageError(
                    f"{self.uri} refused the credentials ({code}). Check them and the policy."
                ) from error
            raise StorageError(f"Cannot use {self.uri}: {error}") from error
        except (BotoCoreError, Boto3Error) as error:
            raise StorageError(f"Cannot use {self.uri}: {error}") from error
