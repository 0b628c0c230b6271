"""List a large prefix in stretches, side by side. S3 gives a thousand keys to a request, and each needs the last."""

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import islice, takewhile
from os.path import commonprefix
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ObjectTypeDef

# Finding the stretches takes up to 60 requests, which only a longer listing than this repays.
KEYS_IN_A_ROW = 10_000
_LAST_KEYS, _PLACES, _DIGITS = 1000, 4, "0123456789abcdef"


def list_objects(client: "S3Client", bucket: str, prefix: str, pool: Executor) -> Iterator["ObjectTypeDef"]:
    """A stretch ends at the key where another begins, so no order of keys is assumed: not all servers keep S3's."""

    def after(key: str) -> Iterator["ObjectTypeDef"]:
        paginator = client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=bucket, Prefix=prefix, **{"StartAfter": key} if key else {})  # type: ignore[arg-type]
        return (item for page in pages for item in page.get("Contents", []))

    def first_after(key: str) -> list["ObjectTypeDef"]:
        return client.list_objects_v2(Bucket=bucket, Prefix=prefix, StartAfter=key, MaxKeys=1).get("Contents", [])[:1]

    head = {item["Key"]: item for item in islice(after(""), KEYS_IN_A_ROW)}
    yield from head.values()
    if len(head) < KEYS_IN_A_ROW:
        return
    keys = list(head)[-_LAST_KEYS:]
    found = (item for items in pool.map(first_after, _guesses(keys, len(prefix))) for item in items)
    starts = {item["Key"]: item for item in found if item["Key"] not in head}
    yield from starts.values()
    for stretch in pool.map(
        lambda start: list(takewhile(lambda item: item["Key"] not in starts, after(start))), [keys[-1], *starts]
    ):
        yield from stretch


def _guesses(keys: list[str], fixed: int) -> list[str]:
    """Keys mostly count up, as dates, numbers and hashes do. So raise a digit, from where the last keys differ back."""
    last, shared = keys[-1], len(commonprefix(keys))  # noqa: RUF071 (keys are no paths)
    places = [place for place in range(fixed, min(shared + 1, len(last))) if last[place] in _DIGITS][-_PLACES:]
    return [last[:place] + digit for place in places for digit in _DIGITS if digit > last[place]]
