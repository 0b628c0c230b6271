"""Find the secrets in a CI job's environment, and locate them in a text, however the text spells them."""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, unquote

from flakypipe.core.credentials import is_plain, secrets_in

# The mark needs no escaping in any format. It names the variable, so that tests that differ in a secret stay distinct.
MARK = re.compile(r"\*\*\*masked-\w+\*\*\*")

_SECRET_NAME = re.compile(
    r"PASS(?:WORD|WD|PHRASE|CODE)|SECRET|TOKEN(?!I[SZ])|CREDENTIAL|(?:API|ACCESS|PRIVATE|SIGNING|LICENSE|MASTER)_?KEY"
    r"|_(?:(?:DB|SSH|KEY|STORE)?PASS|PWD?|PSW|PAT|JWT|CREDS)\d*_"
)
# Such a variable often holds a setting, so only a value that is more than plain words is taken for a secret.
_VAGUE_NAME = re.compile(r"KEYS?\d*_|_(?:AUTH|AUTHORIZATION|BEARER|COOKIE|SALT|WEBHOOK|HOOK|DSN|SAS)_")
_ABOUT_A_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|USR|TYPE|METHOD|MODE|MODEL|BACKEND|PROVIDER|HOST|PORT|REGION|VERSION"
    r"|ALGORITHM|LENGTH|TTL|TIMEOUT|EXPIRY|(?:CACHE|PROJECT|STEP|GROUP|JOB|PLAN|BUILD|REPO|PUBLIC|PARTITION|SORT)_KEY)_$"
)
_SETTINGS_NAME = re.compile(r"CONN|DATABASE|_(?:DSN|URL|URI|OPTS|OPTIONS|ARGS|FLAGS|CONFIG|HEADERS?|JSON)_")
_PLACEHOLDER = re.compile(
    r"(?i:(?:test|testing|dummy|fake|mock|example|not|no)(?:[ _.-][a-z]+)*|password|secret|changeme|default|postgres"
    r"|postgresql|mariadb|mongodb|rabbitmq|elastic|oracle|docker|minioadmin|localhost|enabled|disabled|required"
    r"|optional|undefined|unused|placeholder|x+|0+|\W+)|\$[({]?\w+[)}]?"
)
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)[/\\].*|(?:/[\w.@-]+)+/?")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z_+-]*\d)[\w+=-]{16,}")
_SHORTEST = 6
# A shorter value may be a chance part of a hash or a name, so it counts only as a word of its own.
_SHORTEST_ANYWHERE = 12
_LONGEST_TOKEN = 128
_WORD_STARTS = re.compile(r"(?:\W|\\[nrt]|\\u\w{4}|%\w\w|\[[\d;]*m|^)\Z")
_JOINS_A_NAME = re.compile(r"[\w.]\w|[/\\]{1,2}\w\w|-\w|::")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_ELLIPSES = ("...", "…")

Span = tuple[int, int]


@dataclass(frozen=True, repr=False)
class Secret:
    variable: str
    value: str

    @cached_property
    def is_plain(self) -> bool:
        return is_plain(self.value)

    def spans(self, text: str) -> Iterator[Span]:
        if self._longest_word in text:
            yield from (found.span() for found in self._escaped.finditer(text) if self._stands_alone(found))
        for form in self._in_base64:
            yield from ((start, start + len(form)) for start in _positions(form, text))
        if len(self.value) >= _SHORTEST_ANYWHERE and not self.is_plain and ("..." in text or "…" in text):
            yield from self._abbreviated(text)
        yield from self._fragments(text)

    def _stands_alone(self, found: re.Match[str]) -> bool:
        before, after = found.string[max(found.start() - 12, 0) : found.start()], found.string[found.end() :][:3]
        if len(self.value) >= _SHORTEST_ANYWHERE and not self.is_plain:
            return True
        if not _WORD_STARTS.search(before) or re.match(r"\w", after):
            return False
        # A plain word is also the name of a package, a folder or a class.
        return not self.is_plain or not (_JOINS_A_NAME.match(after) or re.search(r"(?:\w[./-]|::)\Z", before))

    def _abbreviated(self, text: str) -> Iterator[Span]:
        """Yield the spans of the secret's start or end beside an ellipsis, because runners abbreviate long values."""
        for form in self._usual_forms:
            for start in _positions(form[:_SHORTEST], text):
                end = start + _common_length(form, text[start : start + len(form)])
                if text.startswith(_ELLIPSES, end):
                    yield start, end
            for end in (position + _SHORTEST for position in _positions(form[-_SHORTEST:], text)):
                start = end - _common_length(form[::-1], text[max(end - len(form), 0) : end][::-1])
                if text.endswith(_ELLIPSES, 0, start):
                    yield start, end

    def _fragments(self, text: str) -> Iterator[Span]:
        """Yield the spans of pieces of the secret, because a diff or a wrapped line splits a token."""
        for run, offset in self._anchors:
            for position in _positions(run[offset : offset + _SHORTEST], text):
                start = position - _common_length(run[:offset][::-1], text[max(position - offset, 0) : position][::-1])
                end = position + _common_length(run[offset:], text[position : position + len(run)])
                if end - start >= _SHORTEST_ANYWHERE and not text[start:end].isalpha():
                    yield start, end

    @cached_property
    def _anchors(self) -> list[tuple[str, int]]:
        runs = re.findall(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{16,}", self.value) if len(self.value) <= _LONGEST_TOKEN else []
        return [(run, offset) for run in runs for offset in range(0, len(run) - _SHORTEST + 1, _SHORTEST)]

    @cached_property
    def _usual_forms(self) -> set[str]:
        shown = (self.value, repr(self.value)[1:-1])
        in_xml = [html.escape(form, quote=False) for form in shown]
        in_attributes = (form.replace('"', "&quot;") for form in in_xml)
        return {*shown, *in_xml, *in_attributes, *(json.dumps(form)[1:-1] for form in shown)}

    @cached_property
    def _longest_word(self) -> str:
        """No escaping changes the longest word, so a text without that word cannot hold the whole value."""
        return max(re.split("[^A-Za-z0-9]", self.value), key=len)

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        return re.compile("".join(map(_any_spelling, self.value)))

    @cached_property
    def _in_base64(self) -> set[str]:
        """Encode the value at each offset, as in `user:password`, without the digits that its neighbours affect."""
        data, forms = os.fsencode(self.value), set()
        for offset in range(3):
            whole = base64.b64encode(bytes(offset) + data).decode()
            own = whole[-(-offset * 8 // 6) : (offset + len(data)) * 8 // 6]
            forms |= {own, own.translate(str.maketrans("+/", "-_")), quote(own, safe="")}
        return forms


def secrets_of(environment: Mapping[str, str]) -> list[Secret]:
    """Return the secrets in the environment. A value that variables share is named after the first in sorted order."""
    found: dict[str, Secret] = {}
    for name, text in sorted(environment.items()):
        for value in _secrets_of_variable(re.sub(r"\W", "_", f"_{name.upper()}_"), text.strip().strip("\"'")):
            if len(value) >= _SHORTEST and not _PLACEHOLDER.fullmatch(value) and value not in environment:
                found.setdefault(value, Secret(re.sub(r"\W", "_", name, flags=re.ASCII), value))
    # A throwaway database often has the project's name for its user, its name and its password.
    names = {part for name, text in environment.items() if _is_a_name(name) for part in re.split(r"[/\\]", text)}
    return [secret for secret in found.values() if not (secret.is_plain and secret.value in names)]


def _is_a_name(variable: str) -> bool:
    return variable == "PWD" or variable.endswith(("USER", "USERNAME", "_DB", "DATABASE", "_NAME", "REPOSITORY"))


def _secrets_of_variable(name: str, value: str) -> Iterator[str]:
    is_url = bool(re.fullmatch(r"[\w+.:-]+://\S+", value))
    is_certain = bool(_SECRET_NAME.search(name))
    is_secret = (is_certain or _VAGUE_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)
    if is_secret or is_url or _SETTINGS_NAME.search(name) or not re.search(r"[^\w-]", value):
        yield from (form for part in secrets_in(value) for form in (part, unquote(part)))
    if not is_secret or _is_a_path(value):
        return
    if is_url or re.search(r"[\s,]", value):
        # A webhook's path, a key's lines and a list's items also show one at a time.
        yield from _RANDOM_RUN.findall(value.replace("\\n", "\n").split("/", 3 * is_url)[-1])
    if not is_url and (is_certain or not is_plain(value)):
        yield value


def _is_a_path(value: str) -> bool:
    """Say whether the value is a path and not a key. One base64 key in 64 also starts with a slash."""
    is_key = re.fullmatch(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9/]{20,}", value)
    return bool(_PATH.fullmatch(value)) and not is_key


def _any_spelling(character: str) -> str:
    """Return a pattern for the character as XML, JSON, a URL or a `repr` writes it, even one inside another."""
    if character.isascii() and character.isalnum():
        return character
    code, data = ord(character), os.fsencode(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    letter = {"\n": "n", "\r": "r", "\t": "t"}.get(character)
    spellings = [
        rf"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|{_ENTITIES.get(character, f'#{code}')});",
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        "".join(rf"\\{{1,2}}x{byte:02x}" for byte in data),
        *([r"\+"] if character == " " else []),
        *([rf"\\{{1,2}}U{code:08x}"] if code > 0xFFFF else []),
        *([rf"\\{{1,2}}{letter}"] if letter else []),
        # These spellings occur in files that are not UTF-8, and in pytest's ids.
        *([chr(0xDC00 + code), rf"\\{{1,2}}x{code:02x}"] if 0x80 <= code <= 0xFF else []),
    ]
    if character == "\\":
        return rf"(?:\\{{4}}|\\{{2}}|\\|(?i:{'|'.join(spellings)}))"
    return rf"\\{{0,3}}(?:(?i:{'|'.join(spellings)})|{re.escape(character)})"


def _positions(part: str, text: str) -> Iterator[int]:
    position = -1
    while (position := text.find(part, position + 1)) >= 0:
        yield position


def _common_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


def without(secrets: Iterable[Secret], text: str) -> str:
    """Replace the secrets in the text with marks. Secrets that overlap get one mark."""
    spans = sorted((start, -end, secret.variable) for secret in secrets for start, end in secret.spans(text))
    pieces, done = [], 0
    for start, negated_end, variable in spans:
        if start >= done:
            pieces += [text[done:start], f"***masked-{variable}***"]
        done = max(done, -negated_end)
    return "".join([*pieces, text[done:]]) if spans else text


# This list is global, like the environment, so that no reader or printer can forget to ask for the secrets.
_masked: list[Secret] = []


@contextmanager
def masking_secrets_of(environment: Mapping[str, str]) -> Iterator[list[Secret]]:
    """Mask the environment's secrets in `mask_text` and in test ids while the context is open.

    The nightly run must not use this, because its tables depend on its input alone.
    """
    earlier = _masked.copy()
    _masked[:] = dict.fromkeys([*earlier, *secrets_of(environment)])
    try:
        yield _masked.copy()
    finally:
        _masked[:] = earlier


def active_secrets() -> tuple[Secret, ...]:
    """Return the secrets that are being masked. A cache of masked text needs them in its key."""
    return tuple(_masked)


def without_job_secrets(text: str) -> str:
    return without(_masked, text) if _masked else text


def name_without_job_secrets(name: str) -> str:
    """Mask the job's secrets in a name, except plain words, which in a test's id are far more often names."""
    return without((secret for secret in _masked if not secret.is_plain), name) if _masked else name
