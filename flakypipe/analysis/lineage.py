"""Which uploads come from this repository, and which of their commits are still on its main line."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Upload:
    read_id: int
    # Those that it lists or tested, and their parent.
    commits: Collection[str]
    root: str | None
    origin: str | None


def foreign_uploads(uploads: Sequence[Upload], tested: Collection[str]) -> set[int]:
    """`uploads` come oldest first. Those that share a commit, a root or an origin are of one repository.

    Ours is the first that has results. Another is foreign only on evidence: both have a root, or both an origin.
    """
    repositories = _repositories(uploads)
    named = [group for group in repositories if _known_of(group)]
    if len(named) < 2:
        return set()
    ours = next((group for group in named if any(each in tested for one in group for each in one.commits)), named[0])
    known = _known_of(ours)
    return {upload.read_id for group in named if group is not ours and known & _known_of(group) for upload in group}


def abandoned_commits(newest_first: Iterable[str], parents: Mapping[str, str]) -> set[str]:
    """Where a commit has two children, the main line follows the one that leads to the newer upload.

    A root's parent is the empty text. A commit whose parent is unknown is not in `parents`.
    """
    continued: set[str] = set()
    seen: set[str] = set()
    abandoned: set[str] = set()
    for tip in newest_first:
        line: list[str] = []
        commit: str | None = tip
        while commit is not None and commit not in seen:
            seen.add(commit)
            line.append(commit)
            commit = parents.get(commit)
        if commit in continued or commit in abandoned:
            abandoned.update(line)
        else:
            continued.update(parents[each] for each in line if each in parents)
    return abandoned


def _repositories(uploads: Sequence[Upload]) -> list[list[Upload]]:
    leaders = list(range(len(uploads)))

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    first_with: dict[str, int] = {}
    for number, upload in enumerate(uploads):
        for mark in filter(None, (*upload.commits, upload.root, upload.origin)):
            one, other = sorted((leader(first_with.setdefault(mark, number)), leader(number)))
            leaders[other] = one
    groups: dict[int, list[Upload]] = {}
    for number, upload in enumerate(uploads):
        groups.setdefault(leader(number), []).append(upload)
    return list(groups.values())


def _known_of(group: Sequence[Upload]) -> set[str]:
    return {kind for upload in group for kind in ("root", "origin") if getattr(upload, kind)}
