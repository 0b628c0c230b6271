"""Who owns a test's file, by a CODEOWNERS file of GitHub or GitLab."""

import re
from collections.abc import Iterator

from codeowners import CodeOwners

from flakypipe.errors import ConfigError
from flakypipe.model.privacy import ADDRESS_MASK
from flakypipe.model.text import decode
from flakypipe.storage import open_store

_COMMENT = re.compile(r"(^|\s)#.*")
_SECTION = re.compile(r"\^?\[[^\]]+\](?:\[\d+\])?(?P<owners>\s.*)?")
_PATH_IN_ID = re.compile(r"([^\s:]+/[^\s:/]+\.\w+)(?:::|\Z)")


class Owners:
    def __init__(self, uri: str) -> None:
        folder, slash, name = uri.rpartition("/")
        data = open_store(folder + slash or ".").read(name)
        if data is None:
            raise ConfigError(f"There is no CODEOWNERS file at {uri}.")
        try:
            self._sections = [CodeOwners("\n".join(rules)) for rules in _sections(decode(data or b"\n"))]
        except (ValueError, re.error) as error:
            raise ConfigError(f"{uri} has a pattern that cannot be read: {error}.") from None

    def of(self, file: str) -> list[str]:
        """An address would name an author, so only handles are shown."""
        path = file.replace("\\", "/").removeprefix("./")
        owners = (owner for section in self._sections for owner in section.of(path))
        return list(dict.fromkeys(ADDRESS_MASK if kind == "EMAIL" else name for kind, name in owners))


def file_in(test_id: str) -> str | None:
    """The path that opens an id such as `tests/test_cart.py::test_totals`."""
    found = _PATH_IN_ID.match(test_id)
    return found[1] if found else None


def _sections(text: str) -> Iterator[list[str]]:
    """The library knows neither comments after a rule, nor that GitLab's sections add up and have default owners."""
    rules: list[str] = []
    default_owners = ""
    for line in filter(None, (_COMMENT.sub("", line).strip() for line in text.splitlines())):
        if section := _SECTION.fullmatch(line):
            yield rules
            rules, default_owners = [], section["owners"] or ""
        else:
            rules.append(line if re.search(r"\s\S*@", line) else line + default_owners)
    yield rules
