"""Route events to destinations, format them as messages, and deliver the messages through Apprise."""

import hashlib
import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

import apprise
from apprise.plugins.custom_json import NotifyJSON
from pydantic import BaseModel, ValidationError

from flakypipe.config import Settings
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import counted
from flakypipe.errors import ConfigError, StorageError, WriteConflict
from flakypipe.history.formatting import listed
from flakypipe.storage import Store
from flakypipe.tables.declaration import Row
from flakypipe.tables.news import EVENTS, EventKind
from flakypipe.warehouse import Warehouse

log = logging.getLogger("flakypipe")

# Older events are not sent, because they come from an import or from a judgement that has since changed.
_FIRST_RUN_DAYS, _NEWS_DAYS = 7, 30
_CLAIM_LASTS = timedelta(minutes=4)

_PAUSES_S = (1, 3)
_MOST_FAILURES_IN_A_ROW = 2
# When a kind has more events than this limit, they are combined into one message.
_MOST_SENT_SINGLY = dict.fromkeys(EventKind, 3) | {EventKind.BREAKAGE: 10, EventKind.FIX: 10}
_LINES_OF_A_DIGEST = 25
_STYLES = {
    EventKind.BREAKAGE: ("breakage", apprise.NotifyType.FAILURE),
    EventKind.FIX: ("fixed", apprise.NotifyType.SUCCESS),
    EventKind.OUTAGE: ("outage", apprise.NotifyType.WARNING),
    EventKind.FLAKE_ONSET: ("became flaky", apprise.NotifyType.WARNING),
    EventKind.QUARANTINE: ("entered quarantine", apprise.NotifyType.WARNING),
    EventKind.RELEASE: ("left quarantine", apprise.NotifyType.SUCCESS),
    EventKind.MUTE_EXPIRING: ("mute expiring", apprise.NotifyType.INFO),
}
# Chat services read these as a mention or a named link: @here, <!channel>, <#room>, <at>, [text](address).
_MARKUP = re.compile(r"@|<(?=[!#]|at\b|users/|\w+://)|\](?=\()")


class _Record(BaseModel):
    format_version: int = 1
    since: date
    sent: dict[str, date] = {}
    claimed_at: datetime | None = None


class _Receipts:
    """The warehouse's record of which events one destination has been sent."""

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
        """Claim the destination, and yield the record of sent events for the caller to add to.

        Of two concurrent runs, one gets WriteConflict and sends nothing.

        A killed run leaves a claim, which expires. Its message may then arrive twice, but is not lost.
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


@dataclass
class Tally:
    sent: int = 0
    unsent: int = 0
    # `events` has each event that was due at a destination, with the destination's number and whether it was sent.
    events: list[Row] = field(default_factory=list)


def notify(settings: Settings, dry_run: bool = False) -> Tally:
    """Send each destination its due events. A failed delivery logs a warning, and its events stay due."""
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # Its warnings can quote a URL's token.
    default_urls = [url.get_secret_value().strip() for url in settings.notify_to]
    routes = {
        _handle(owner): [url.get_secret_value().strip() for url in urls]
        for owner, urls in settings.notify_owners.items()
    }
    urls = dict.fromkeys([*default_urls, *(url for urls in routes.values() for url in urls)])
    services = {url: _service(url, number) for number, url in enumerate(urls, 1)}
    snapshot, tally = Warehouse(settings.warehouse).published(), Tally()
    if not snapshot.has(EVENTS):
        log.warning("These tables are from before there were events. The next `flakypipe run` makes them.")
        return tally
    events = snapshot.read(EVENTS).to_pylist()
    events.sort(key=lambda event: (event["day"], list(EventKind).index(event["kind"]), event["text"]))
    if routes and events and not any(_handle(owner) in routes for event in events for owner in event["owner"].split()):
        log.warning("No event has an owner in notify_owners. Owners come from the setting codeowners of the run.")

    def destinations(event: Row) -> set[str]:
        return {url for owner in event["owner"].split() or [""] for url in routes.get(_handle(owner), default_urls)}

    for number, (url, service) in enumerate(services.items(), 1):
        name = f"Destination {number} ({_scheme(url)})"
        receipts = _Receipts(snapshot.store, url, snapshot.release.as_of)
        due = [each for each in events if receipts.is_due(each["event_id"], each["day"]) and url in destinations(each)]
        due = [each | {"destination": number, "is_sent": False} for each in due]
        tally.events += due
        if dry_run:
            for batch in _batches(due):
                log.info("%s would get:\n%s\n%s", name, *_title_and_body(batch, settings))
            continue
        try:
            sent = _deliver(service, due, receipts, settings)
        except WriteConflict:
            log.warning("%s is being sent its events by another run.", name)
            continue
        tally.sent, tally.unsent = tally.sent + sent, tally.unsent + len(due) - sent
        if sent < len(due):
            log.warning(
                "Warning: %s did not take %s. The next run tries again.", name, counted(len(due) - sent, "event")
            )
    return tally


def _deliver(service: apprise.Apprise, due: list[Row], receipts: _Receipts, settings: Settings) -> int:
    receipts.save()  # Even with nothing to send, this was the first run.
    sent = failures = 0
    for batch in _batches(due):
        (title, body), style = _title_and_body(batch, settings), _STYLES[batch[0]["kind"]][1]
        for server in service:
            if isinstance(server, NotifyJSON):
                server.payload_extras["events"] = list(map(_fields, batch))
        with receipts.sending() as delivered:
            for pause in (0, *_PAUSES_S):
                time.sleep(pause)
                if is_sent := bool(service.notify(body, title, style, apprise.NotifyFormat.TEXT)):
                    delivered |= {event["event_id"]: event["day"] for event in batch}
                    break
        for event in batch:
            event["is_sent"] = is_sent
        sent, failures = sent + is_sent * len(batch), 0 if is_sent else failures + 1
        if failures == _MOST_FAILURES_IN_A_ROW:
            break
    return sent


def _fields(event: Row) -> Row:
    return {name: event[name] and mask_text(str(event[name])) for name in EVENTS.names}


def _batches(events: Sequence[Row]) -> Iterator[list[Row]]:
    """Yield the events of each message: one event, or all of a kind that has too many."""
    by_kind = defaultdict(list)
    for event in events:
        by_kind[event["kind"]].append(event)
    for event in events:
        if len(alike := by_kind[event["kind"]]) <= _MOST_SENT_SINGLY[event["kind"]]:
            yield [event]
        elif event is alike[-1]:
            yield alike


def _title_and_body(events: Sequence[Row], settings: Settings) -> tuple[str, str]:
    body = events[0]["text"]
    if events[1:]:
        summaries = [event["text"].partition("\n")[0] for event in reversed(events)]
        heading = f"{counted(len(events), 'event')}; `flakypipe table events` has each in full."
        body = "\n".join([heading, *listed(summaries, _LINES_OF_A_DIGEST)])
    # A zero-width space disables the markup without changing how the text looks. Only owners are really mentioned.
    body = _MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", "\n".join(map(mask_text, body.split("\n"))))
    owners = sorted({owner for event in events for owner in event["owner"].split()})
    title = f"{settings.report_title}: {_STYLES[events[0]['kind']][0]}"
    return title, body + (f"\nOwners: {' '.join(owners)}" if owners else "")


def _service(url: str, number: int) -> apprise.Apprise:
    if not (service := apprise.Apprise()).add(url):
        raise ConfigError(
            f"Apprise cannot use destination {number} ({_scheme(url)}). A plain webhook is jsons://HOST/PATH."
        )
    for server in service:
        # A service refuses a message over its size limit, so long messages are split.
        if "overflow=" not in url:
            server.overflow_mode = apprise.OverflowMode.SPLIT
    return service


def _scheme(url: str) -> str:
    found = re.match(r"\w+://", url)
    return found[0] if found else "no scheme"


def _handle(owner: str) -> str:
    return owner.strip().lower().lstrip("@")
