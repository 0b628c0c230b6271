"""Extract a commit's title, without the people that it names."""

import re

from flakypipe.core.privacy import mask_text

_LONGEST, _SHORTEST_NAME = 200, 3
_PERSON = "<someone>"
# Forks and branches are named after people, so of a merge's own title only the number stays.
_MERGED_REQUEST = r"Merged? (?:pull request|PR) #?(\d+)(?: (?:from|in|to) [^\s\"]+)*"
_MERGED_BRANCH = r"""(?:^|(?<="))Merged? (?:(?:remote-tracking )?branch(?:es)? ['"]?\S|in \S+ \(|\S+[/:]\S)[^"(]*"""
_CREDIT = r"\b(?:\w+-by:|(?:patch|contributed|authored|reported|reviewed) by|thanks to|authors?:) +"
_CLEANING = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (_MERGED_REQUEST, r"Merge pull request #\1"),
        (r"((?:Auto|Rollup) merge of #\d+) - [^\"]*", r"\1"),
        (r"^Merged in \S+ \(pull request #(\d+)\)", r"Merge pull request #\1"),
        (_MERGED_BRANCH + r"(?<! )", "Merge a branch"),
        (r"(?-i:(?:[A-Z]\S* +){0,3})<<address>>", _PERSON),
        (rf"({_CREDIT}|\br[=?])[^()\[\];\"]*[^()\[\];\" ]", rf"\1{_PERSON}"),
        # This matches an @mention, but not a package's scope or a decorator.
        (r"(?<![\w@])@[a-z0-9][\w-]*+(?![/(]|\.\w)", _PERSON),
    )
]
_NUMBER = re.compile(r"\([#!](\d{1,9})\)$|^(?:Merge pull request|(?:Auto|Rollup) merge of) #(\d{1,9})\b")


def title_of(message: str, *authors: str) -> str:
    """Return the masked title of a commit message or its first line. `authors` are spellings of the author's name."""
    lines = [line for line in map(str.strip, message[:4000].splitlines()) if line]
    title = lines[0] if lines else ""
    # GitHub and GitLab put a merged request's own title on the next line, and GitLab its number on the last.
    if lines[1:] and (merge := re.fullmatch(_MERGED_REQUEST, title)):
        title = f"{lines[1]} (#{merge[1]})"
    elif lines[1:] and (merge := re.fullmatch(r"See merge request \S*!(\d+)", lines[-1])):
        title = f"{lines[1] if lines[2:] and title.startswith('Merge branch') else title} (!{merge[1]})"
    title = mask_text(title)
    for pattern, replacement in _CLEANING:
        title = pattern.sub(replacement, title)
    for name in (author.partition("<")[0].strip() for author in authors):
        if len(name) >= _SHORTEST_NAME and name.lower() in title.lower():
            title = re.sub(rf"(?i)(?<![\w<]){re.escape(name)}(?!\w)", _PERSON, title)
    return mask_text(title if len(title) <= _LONGEST else f"{title[: _LONGEST - 21]}…{title[-20:]}")


def pull_request_in(title: str) -> int | None:
    found = _NUMBER.search(title)
    return int(found[1] or found[2]) if found else None
