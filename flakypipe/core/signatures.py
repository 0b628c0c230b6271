"""Reduce failure messages to what stays the same from one failure to the next.

The nightly run, `triage` and the pytest plugin must all arrive at the same signature.
"""

import hashlib
import re
from collections.abc import Container
from functools import lru_cache, partial

from flakypipe.core.job_secrets import Secret, active_secrets
from flakypipe.core.privacy import mask_text
from flakypipe.core.symptoms import SYMPTOMS, symptom_of

_READ_CHARS = 1000
_SIGNATURE_CHARS = 200

# The order matters: the earlier masks cover text that the later ones would cut up.
_ID_MASKS = (
    (r"(?i)(?:[a-z]:)?(?:[/\\][\w.~-]+){0,8}[/\\](?:tmp|temp|var/folders)[/\\][^\s'\"):,]*", "<tmp>"),
    (r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "#"),
    (r"(?i)\b0x[0-9a-f]+\b|(?<=@)[0-9a-f]{5,8}\b|\b(?=[a-f]*\d)[0-9a-f]{6,}\b", "#"),
    (r"(?<![A-Za-z0-9+])(?=(?:[A-Za-z+]*\d){3})[A-Za-z0-9+]{20,}={0,2}", "#"),
)
_NUMBER_MASK, _SPACE_MASK = (r"\d+(?:[.,:]\d+)*", "#"), (r"[\s\x00-\x1f]+", " ")

# The first match wins: a browser's or a socket's timeout says more than that something waited.
_HINTS = {
    hint: re.compile(pattern, re.IGNORECASE)
    for hint, pattern in {
        "browser driver": r"web ?driver|selenium|chromedriver|geckodriver|playwright|puppeteer|cypress|locator\b"
        r"|stale ?element|no ?such ?element|element ?(?:is )?(?:not ?(?:interactable|visible|clickable)|click)",
        "resources": r"out ?of ?memory|memoryerror|\boom|cannot allocate|no space left|too many open files|disk quota"
        r"|already in use|resource temporarily unavailable|\be(?:nospc|mfile|nomem|addrinuse)\b",
        "network": r"connect(?:ion)? ?(?:refused|reset|aborted|closed|error|exception|timeout|timed out)|socket"
        r"|broken ?pipe|\bdns\b|name resolution|unknown ?host|getaddrinfo|unreachable|\bssl|\btls\b|bad gateway"
        r"|gateway time|service unavailable|\be(?:conn\w+|timedout|notfound|pipe)\b",
        "threads": r"deadlock|data race|race condition|race detected|concurrent ?(?:modification|map)|\bthreads?\b"
        r"(?! [\"'])|\bmutex|\block\b|semaphore|interruptedexception|event loop",
        "waiting and sleeping": r"time(?:d|s)?[ _-]?out|deadline|\bsleep|\bwait|eventually|took too long",
    }.items()
}
HINTS = tuple(_HINTS)
# A withheld message keeps its hint and its symptom, which come from our own short lists of words.
_WITHHELD = re.compile(rf"<withheld [0-9a-f]{{16}}(?:, ({'|'.join(HINTS)}))?(?:; ({'|'.join(SYMPTOMS)}))?>")


def signature(message: str) -> str:
    """Return a message's first line, if it has one, with numbers, ids, addresses and temporary paths masked."""
    return _signature(message, active_secrets())


@lru_cache(maxsize=256)  # The gate compares the same few messages again after every rerun.
def _signature(message: str, secrets: tuple[Secret, ...]) -> str:
    if is_withheld(message):
        return message
    text = _first_line(message, secrets)
    for pattern, mask in (*_ID_MASKS, _NUMBER_MASK, _SPACE_MASK):
        text = re.sub(pattern, mask, text)
    # The masks and the cut can leave what reads as an address or a secret: `a@12:30.json` becomes `a@#.json`.
    return mask_text(text.strip()[:_SIGNATURE_CHARS].rstrip())


def wording(message: str) -> str:
    """Return the signature with its numbers kept, so that `templates` can find which numbers vary."""
    text = _first_line(message, active_secrets())
    for pattern, mask in (*_ID_MASKS, _SPACE_MASK):
        text = re.sub(pattern, partial(_unless_a_number, mask), text)
    return message if is_withheld(message) else text.strip()


def _unless_a_number(mask: str, found: re.Match[str]) -> str:
    return found[0] if found[0].isdecimal() else mask


@lru_cache(maxsize=1)  # The signature and the wording are asked for together, and masking is slow.
def _first_line(message: str, _secrets: tuple[Secret, ...]) -> str:
    """Return the masked line that names the error. The secrets only key the cache."""
    # The message is masked before it is cut, so that raw and stored messages agree, and no secret is cut in half.
    lines = [line for line in mask_text(message)[:_READ_CHARS].splitlines() if line.strip()]
    if not lines:
        return ""
    # Python puts the error under the stack, on the first line that is not indented.
    errors = [line for line in lines[1:] if not line[0].isspace()] if lines[0].startswith("Traceback (") else []
    return (errors or lines)[0]


def withheld(message: str) -> str:
    """Return a placeholder for an unpublishable message. It is its own signature, and is equal for equal signatures."""
    return _digest(signature(message))


def is_withheld(text: str) -> bool:
    return bool(_WITHHELD.fullmatch(text))


def as_stored(fresh_signature: str, stored: Container[str]) -> str:
    """Return the signature in the form, plain or withheld, that `stored` holds, or unchanged if it holds neither."""
    digest = _digest(fresh_signature)
    # Older tables hold the placeholder without the symptom.
    return next((form for form in (digest, re.sub(r"; \w+>$", ">", digest)) if form in stored), fresh_signature)


def _digest(text: str) -> str:
    if not text or is_withheld(text):
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    known = ", ".join(filter(None, [digest, hint(text)]))
    return f"<withheld {'; '.join(filter(None, [known, symptom(text)]))}>"


def symptom(signature: str) -> str:
    """Return "machine", "code" or "network" for what the signature points to, or an empty string for none of them."""
    placeholder = _WITHHELD.fullmatch(signature)
    return (placeholder[2] or "") if placeholder else symptom_of(signature)


def hint(message: str) -> str:
    """Return the usual cause of flakiness that a message or signature points to, or an empty string."""
    if placeholder := _WITHHELD.fullmatch(message):
        return placeholder[1] or ""
    return next((name for name, pattern in _HINTS.items() if pattern.search(message[:_READ_CHARS])), "")
