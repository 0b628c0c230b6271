"""One comment on a GitHub pull request, with a section for each job."""

import hashlib
import json
import random
import re
import time
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPException
from itertools import count
from typing import Any
from urllib.request import Request, urlopen

from flakypipe.errors import FlakypipeError

_OURS = "<!-- flakypipe -->"
_SECTION = re.compile(r"^<!-- flakypipe job (\w+) -->\r?\n", re.MULTILINE)
_MOST_CHARACTERS = 65_000
_PER_PAGE = 100
_TRIES = 4
_TIMEOUT_S = 20


class CommentError(FlakypipeError):
    """GitHub refused, or could not be reached."""


@dataclass(frozen=True)
class Thread:
    api: str
    repository: str
    number: str
    token: str

    def show(self, job: str, text: str, is_news: bool) -> None:
        """A job with no news starts no comment. Jobs can write at once, so each reads back what it wrote."""
        key, text = hashlib.sha256(job.encode(errors="replace")).hexdigest()[:16], text.strip()
        for attempt in range(_TRIES):
            time.sleep(random.uniform(0.2, 1) * bool(attempt))
            ours = self._ours()
            sections = {name: said for comment in reversed(ours) for name, said in _sections(comment["body"]).items()}
            is_shown = sections.get(key) in (text, _headline(text)) if attempt else sections.get(key) == text
            if (is_shown and len(ours) == 1) or not (ours or is_news):
                return
            body = {"body": _body(sections | {key: text})}
            if not ours:
                self._call("POST", f"repos/{self.repository}/issues/{self.number}/comments", body)
                continue
            self._call("PATCH", f"repos/{self.repository}/issues/comments/{ours[0]['id']}", body)
            for twin in ours[1:]:
                self._call("DELETE", f"repos/{self.repository}/issues/comments/{twin['id']}")

    def _ours(self) -> list[dict[str, Any]]:
        """Oldest first. Anyone can type the marker, so the author must be us."""
        found = []
        for page in count(1):
            path = f"repos/{self.repository}/issues/{self.number}/comments?per_page={_PER_PAGE}&page={page}"
            comments = self._call("GET", path)
            found += [each for each in comments if (each.get("body") or "").startswith(_OURS) and self._is_ours(each)]
            if len(comments) < _PER_PAGE:
                break
        return found

    def _is_ours(self, comment: dict[str, Any]) -> bool:
        author = comment.get("user") or {}
        return bool(author.get("login") == self._login if self._login else author.get("type") == "Bot")

    @cached_property
    def _login(self) -> str:
        """Empty for the token of a workflow or an app, which is no user's."""
        try:
            return str(self._call("GET", "user")["login"])
        except CommentError:
            return ""

    def _call(self, method: str, path: str, body: dict[str, str] | None = None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        try:
            request = Request(
                f"{self.api.rstrip('/')}/{path}", (body and json.dumps(body).encode()) or None, headers, method=method
            )
            request.add_unredirected_header("Authorization", f"Bearer {self.token.strip()}")
            with urlopen(request, timeout=_TIMEOUT_S) as response:
                return json.loads(response.read() or "null")
        except (OSError, HTTPException, ValueError) as error:
            raise CommentError(str(error)) from None


def _sections(body: str) -> dict[str, str]:
    parts = _SECTION.split(body)[1:]
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def _headline(text: str) -> str:
    return text.partition("\n")[0]


def _body(sections: dict[str, str]) -> str:
    """Sections that do not fit keep their headlines."""
    room = _MOST_CHARACTERS - sum(len(_headline(text)) + 50 for text in sections.values())
    parts = [_OURS]
    for key, text in sections.items():
        shown = text if len(text) <= room else _headline(text)
        room -= len(shown) - len(_headline(text))
        parts.append(f"<!-- flakypipe job {key} -->\n{shown}\n")
    return "\n".join(parts)
