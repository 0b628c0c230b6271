"""Handle git hashes as people and tools spell them: in upper case, or abbreviated."""

import re
from bisect import bisect_left
from collections.abc import Iterable

_HASH = re.compile("[0-9a-fA-F]{7,64}")
_WHOLE_LENGTHS = (40, 64)


def full_names(commits: Iterable[str]) -> dict[str, str]:
    """Map each id that is another spelling of a hash to that hash. An id that fits two longer hashes is left out."""
    spellings = {commit for commit in commits if _HASH.fullmatch(commit)}
    # Digits alone may be a build or change number, and 1234567 is no short form of 12345678.
    hashes = sorted({text.lower() for text in spellings if len(text) in _WHOLE_LENGTHS or not text.isdecimal()})
    longest = [one for one, after in zip(hashes, [*hashes[1:], ""], strict=False) if not after.startswith(one)]
    names: dict[str, str] = {}
    for spelling in spellings:
        start = spelling.lower()
        at = bisect_left(longest, start)
        fitting = [name for name in longest[at : at + 2] if name.startswith(start)]
        if len(fitting) == 1 and fitting[0] != spelling:
            is_hash = len(fitting[0]) in _WHOLE_LENGTHS or fitting[0] != start or start in spellings
            if is_hash:
                names[spelling] = fitting[0]
    return names


def short(commit: str) -> str:
    """Abbreviate a whole hash. Any other id stays whole, since it may differ from the next only at its end."""
    return commit[:12] if len(commit) in _WHOLE_LENGTHS and _HASH.fullmatch(commit) else commit
