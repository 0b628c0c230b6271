"""Find who owns a test's file, from a CODEOWNERS file of GitHub or GitLab."""

import re
from dataclasses import dataclass, field

from codeowners import CodeOwners
from wcmatch import glob

from flakypipe.core.privacy import ADDRESS_MASK
from flakypipe.core.text import decode
from flakypipe.errors import ConfigError
from flakypipe.storage import open_store

_COMMENT = re.compile(r"(^|\s)#.*")
_SECTION = re.compile(r"\^?\[(?P<name>[^\]]+)\](?:\[\s*\d*\s*\])?(?P<owners>\s.*)?")
_GAP = re.compile(r"(?<!\\)\s+")


class CodeOwnersFile:
    def __init__(self, uri: str) -> None:
        folder, slash, name = uri.rpartition("/")
        data = open_store(folder + slash or ".").read(name)
        if data is None:
            raise ConfigError(f"There is no CODEOWNERS file at {uri}.")
        lines = [line for line in map(str.strip, decode(data or b"\n").splitlines()) if line and line[0] != "#"]
        self.lines = lines
        # `folders` holds the folder that each rule names before its first wildcard.
        self.folders = {re.split(r"[*?\[\s]", line)[0].rpartition("/")[0].strip("/") for line in lines}
        self._sections, self._github = [], CodeOwners("")
        try:
            if _is_gitlabs(folder, lines):
                self._sections = _sections(lines)
            else:
                self._github = CodeOwners("\n".join(_COMMENT.sub("", line) for line in lines))
        except (ValueError, re.error) as error:
            raise ConfigError(f"{uri} has a pattern that cannot be read: {error}.") from None

    def of(self, file: str) -> list[str]:
        """Return the file's owners. An email address would name an author, so only handles are left unmasked."""
        path = file.replace("\\", "/").removeprefix("./")
        owners = [name for _, name in self._github.of(path)]
        owners += (name for section in self._sections for name in section.owners_of(path))
        return list(dict.fromkeys(name if name.startswith("@") else ADDRESS_MASK for name in owners))


@dataclass
class _Section:
    """A section holds GitLab rules. The last matching rule decides, but an exclusion applies wherever it is."""

    rules: list[tuple[str, list[str]]] = field(default_factory=list)
    exclusions: list[str] = field(default_factory=list)

    def owners_of(self, path: str) -> list[str]:
        def fits(pattern: str) -> bool:
            return glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)

        if any(map(fits, self.exclusions)):
            return []
        return next((owners for pattern, owners in reversed(self.rules) if fits(pattern)), [])


def _is_gitlabs(folder: str, lines: list[str]) -> bool:
    """Say whether the file is in GitLab's format, by its folder or else by syntax that GitHub lacks."""
    if (home := folder.rpartition("/")[2]) in (".gitlab", ".github"):
        return home == ".gitlab"
    return any(_SECTION.fullmatch(line) or line.startswith("!") or "@@" in line for line in lines)


def _sections(lines: list[str]) -> list[_Section]:
    sections = {"": (section := _Section())}
    default_owners = ""
    for line in lines:
        if heading := _SECTION.fullmatch(line):
            section, default_owners = sections.setdefault(heading["name"].lower(), _Section()), heading["owners"] or ""
            continue
        pattern, *rest = _GAP.split(line)
        if pattern.startswith("!"):
            section.exclusions.append(_as_glob(pattern[1:]))
        else:
            words = rest or default_owners.split()
            section.rules.append((_as_glob(pattern), [word.strip(",#") for word in words if "@" in word]))
    return list(sections.values())


def _as_glob(pattern: str) -> str:
    """Convert a GitLab pattern. Only a leading slash anchors it, and only a trailing one includes a folder's files."""
    whole = pattern + "**/*" * pattern.endswith("/")
    whole = re.sub(r"\*\*$", "*", whole)  # Two stars cross folders only before a slash.
    return whole[1:] if whole.startswith("/") else f"**/{whole}"
