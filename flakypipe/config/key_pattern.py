"""Read a report's run metadata from its key, by a pattern such as `{branch}/{commit}/{run_id}/**`."""

import re
from functools import lru_cache
from urllib.parse import unquote

from flakypipe.errors import InputError

FIELDS = ("branch", "commit", "run_id", "job", "attempt", "variant", "shard", "timestamp")
USUAL_MAIN_BRANCHES = ("main", "master", "trunk", "develop")

_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/|\*\*|\*)")
# A branch can hold slashes, so the commit is found by its shape. The most specific shape is tried first.
_COMMIT_SHAPES = (
    "[0-9a-fA-F]{40}(?:[0-9a-fA-F]{24})?",
    "(?=[0-9]*[a-fA-F])[0-9a-fA-F]{7,64}",
    "[0-9]{7,64}",
    "[^/]+",
)
# Git allows no branch `main/x` beside `main`.
_WHOLE_BRANCHES = ("main", "master")
# This pattern matches pull request folders of Prow (pr-logs/pull/ORG_REPO/5/, pr-logs/pull/batch/) and other systems.
_PULL_REQUEST = re.compile(
    r"(?:^|/)(?:pr-logs/(?:pull/(?:[^/]+/)??(\d+|batch)/)?|(?:pr|pulls?|(?:pull|merge)[-_]requests?)[-_/](\d{1,6})/)",
    re.IGNORECASE,
)


def check_pattern(pattern: str) -> None:
    parts = _TOKEN.split(pattern)
    names = [token[1:-1] for token in parts[1::2] if token.startswith("{")]
    if any(brace in text for text in parts[::2] for brace in "{}"):
        raise ValueError("it has a brace with no partner")
    if "://" in pattern:
        raise ValueError("it starts below the source, so leave out the bucket and the source's prefix")
    if unknown := [name for name in names if name not in FIELDS]:
        raise ValueError(f"{{{unknown[0]}}} is not one of {', '.join(FIELDS)}; use * for a part that does not matter")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{{{repeated[0]}}} appears twice")
    if "commit" not in names:
        raise ValueError("it needs {commit}")
    if "}{" in pattern:
        raise ValueError("two fields need something between them")


def match_key(pattern: str, key: str) -> dict[str, str] | None:
    for shortest, longest in _expressions(pattern):
        if not (match := shortest.fullmatch(key)):
            continue
        fields = match.groupdict()
        other = longest.fullmatch(key)
        if other and other.groupdict() != fields:
            is_settled = fields.get("branch") in _WHOLE_BRANCHES and other["branch"] != fields["branch"]
            if not is_settled:
                raise InputError(
                    f"Its key fits the key_pattern {pattern} in more than one way. "
                    "Put whole commit hashes in keys, use * in place of **, or put fixed text between the fields."
                )
        fields = {name: unquote(value) for name, value in fields.items()}
        branch = fields.get("branch", "").removeprefix("refs/heads/")
        if branch in ("", *USUAL_MAIN_BRANCHES) and (request := _PULL_REQUEST.search(key)):
            fields["branch"] = "/".join(filter(None, ("pull", *request.groups(), branch)))
        return fields
    return None


@lru_cache
def _expressions(pattern: str) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    return [(_compile(pattern, commit, "?"), _compile(pattern, commit, "")) for commit in _COMMIT_SHAPES]


def _compile(pattern: str, commit: str, laziness: str) -> re.Pattern[str]:
    shapes = dict.fromkeys(FIELDS, f"[^/]+{laziness}")
    shapes |= {"branch": f".+{laziness}", "commit": commit, "attempt": "[0-9]{1,9}"}
    tokens = {f"{{{name}}}": f"(?P<{name}>{shape})" for name, shape in shapes.items()}
    tokens |= {"**/": f"(?:.*{laziness}/)?{laziness}", "**": f".*{laziness}", "*": f"[^/]*{laziness}"}
    return re.compile("".join(tokens.get(part) or re.escape(part) for part in _TOKEN.split(pattern)), re.DOTALL)
