"""What each destination has been sent. It lies outside the releases, so that a rollback repeats nothing."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

from pydantic import BaseModel, ValidationError

from flakypipe.errors import StorageError, WriteConflict
from flakypipe.storage import Store

# Older events are no news: they come from an import, or from a judge that has changed its mind.
_FIRST_RUN_DAYS, _NEWS_DAYS = 7, 30
_CLAIM_LASTS = timedelta(minutes=4)


class _Record(BaseModel):
    format_version: int = 1
    since: date
    sent: dict[str, date] = {}
    claimed_at: datetime | None = None


class Receipts:
    def __init__(self, store: Store, url: str, as_of: date) -> None:
        # The URL holds a token, so only its hash is stored.
        self._store, self._key = store, f"notifications/{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"
        self._token: str | None
        data, self._token = store.read_versioned(self._key) or (None, None)
        first = _Record(since=as_of - timedelta(days=_FIRST_RUN_DAYS - 1))
        try:
            self._record = first if data is None else _Record.model_validate_json(data)
        except ValidationError:
            raise StorageError(
                f"{store.uri_of(self._key)} is damaged. Delete it to send the last week again."
            ) from None
        # A mistyped year must not silence the nights after it.
        self._record.since = min(self._record.since, first.since)
        self._since = max(self._record.since, as_of - timedelta(days=_NEWS_DAYS - 1))
        self._saved = data

    def is_due(self, event_id: str, day: date) -> bool:
        return day >= self._since and event_id not in self._record.sent

    @contextmanager
    def sending(self) -> Iterator[dict[str, date]]:
        """Put into it what was delivered. Of two runs at once, one gets WriteConflict and sends nothing.

        A run that is killed leaves a claim, which lapses. Its message may then come twice, but is not lost.
        """
        now = datetime.now(UTC)
        if self._record.claimed_at and abs(now - self._record.claimed_at) < _CLAIM_LASTS:
            raise WriteConflict
        self._record.claimed_at = now
        self.save()
        try:
            yield self._record.sent
        finally:
            self._record.claimed_at = None
            self.save()

    def save(self) -> None:
        if (data := self._record.model_dump_json().encode()) != self._saved:
            self._store.swap(self._key, data, self._token)
            self._saved, self._token = data, (self._store.read_versioned(self._key) or (None, None))[1]
