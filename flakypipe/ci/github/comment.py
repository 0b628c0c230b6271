"""Keep one comment on a GitHub pull request, with a section for each job."""

import hashlib
import random
import re
import time
from dataclasses import dataclass
from typing import Any

from flakypipe.github import GitHub, GitHubError

_OURS = "<!-- flakypipe -->"
_SECTION = re.compile(r"^<!-- flakypipe job (\w+) -->\r?\n", re.MULTILINE)
_MOST_CHARACTERS = 65_000
_TRIES = 4


@dataclass(frozen=True)
class Thread:
    github: GitHub
    repository: str
    number: str

    def show(self, job: str, text: str, is_news: bool) -> None:
        """Write the job's section of the comment, and read it back, because jobs can write at the same time.

        A job with no news updates an existing comment, but does not start one.
        """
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
                self.github.call("POST", f"repos/{self.repository}/issues/{self.number}/comments", body)
                continue
            self.github.call("PATCH", f"repos/{self.repository}/issues/comments/{ours[0]['id']}", body)
            for duplicate in ours[1:]:
                self.github.call("DELETE", f"repos/{self.repository}/issues/comments/{duplicate['id']}")

    def _ours(self) -> list[dict[str, Any]]:
        """List our comments, oldest first. Anyone can type the marker, so the author must be us."""
        pages = list(self.github.pages(f"repos/{self.repository}/issues/{self.number}/comments"))
        if not all(isinstance(page, list) for page in pages):
            raise GitHubError(f"{self.github.api_url} answered with no list of comments.")
        comments = (comment for page in pages for comment in page)
        return [each for each in comments if (each.get("body") or "").startswith(_OURS) and self.github.is_ours(each)]


def _sections(body: str) -> dict[str, str]:
    parts = _SECTION.split(body)[1:]
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def _headline(text: str) -> str:
    return text.partition("\n")[0]


def _body(sections: dict[str, str]) -> str:
    """Join the sections into the comment's body. A section that does not fit keeps only its headline."""
    room = _MOST_CHARACTERS - sum(len(_headline(text)) + 50 for text in sections.values())
    parts = [_OURS]
    for key, text in sections.items():
        shown = text if len(text) <= room else _headline(text)
        room -= len(shown) - len(_headline(text))
        parts.append(f"<!-- flakypipe job {key} -->\n{shown}\n")
    return "\n".join(parts)
