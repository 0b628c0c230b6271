"""Find the test that someone means, from an id as their runner prints it or as they remember it."""

import difflib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from flakypipe.core.credentials import SECRET_MASK
from flakypipe.core.identity import normalise, pytest_test_id, split_id
from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.errors import InputError

_NAMES_COMPARED, _SUGGESTED = 20_000, 5
# A runner may surround an id with an outcome, Playwright's project, a line number or a duration.
_AROUND = re.compile(
    r"^(?:FAILED|ERROR|RERUN|(?:--- )?FAIL:?) +|^\[[^\]]+\] \u203a |(?<=\.[jt]s):\d+(?::\d+)?"
    r"| \([\d.]+ ?m?s\)$| (?:FAILED|PASSED)$"
)
_SEPARATORS = re.compile(r"\.py(?=::|$)|\(\)|[\s./\\:#$>\u203a]")


def spellings(typed: str) -> Iterator[str]:
    """Yield the ids that the typed text certainly stands for."""
    for text in (typed, _bare(typed)):
        yield normalise(text)
        if ".py" in text:
            path, separator, rest = text.partition("::")
            yield pytest_test_id(path.replace("\\", "/").removeprefix("./") + separator + rest)


def names_test(typed: str, test_id: str) -> bool:
    """Say whether the typed text is the id in a runner's spelling. Go names a test without its package."""
    wanted = _typed_parts(typed)
    is_go_name = typed.startswith("Test") and typed == split_id(test_id)[1]
    return typed == test_id or is_go_name or bool(wanted and wanted[-1] in test_id and wanted == _parts(test_id))


@lru_cache(maxsize=1024)
def _typed_parts(typed: str) -> list[str]:
    return _parts(normalise(_bare(typed)))


def same_as(typed: str, known: Sequence[str]) -> list[str]:
    """Return the known ids that differ from the text only in separators, or else in leading folders and packages."""
    if SECRET_MASK in typed:  # The id was copied from masked output.
        alike = (name for name in known if name.startswith(typed.strip().partition(SECRET_MASK)[0].partition("<")[0]))
        return [name for name in alike if typed.strip() in (mask_id(name), mask_text(name))]
    wanted = _typed_parts(typed)
    candidates = [(name, _parts(name)) for name in known if wanted and wanted[-1] in name]
    equal = [name for name, parts in candidates if parts == wanted]
    ending_alike = (
        name for name, parts in candidates if (n := min(len(parts), len(wanted))) > 1 and parts[-n:] == wanted[-n:]
    )
    return equal or list(ending_alike)


def find(typed: str, known: Sequence[str]) -> str | None:
    """Return the known id that is meant. Raise InputError if several are."""
    found = [form for form in spellings(typed) if form in known][:1] or same_as(typed, known)
    found = found or [name for name in known if names_test(typed, name)]
    if len(found) > 1:
        raise InputError(f"{mask_id(typed)} fits several tests. Name one of: {', '.join(map(mask_id, found[:5]))}")
    return found[0] if found else None


def format_nearest(typed: str, known: Sequence[str]) -> str:
    nearest = ", ".join(map(mask_id, near(typed, known)))
    return nearest and f" The nearest are: {nearest}"


def near(typed: str, known: Sequence[str]) -> list[str]:
    forms = {each.lower()[:300] for each in spellings(typed)}
    if containing := [name for name in known if any(form in name.lower() for form in forms)]:
        return sorted(containing, key=len)[:_SUGGESTED]
    # The user may have mistyped the whole id, or given only the test's own name.
    *_, form = spellings(typed)
    words = set(re.findall(r"[^\W_]+", form.lower()))
    likeliest = (
        known
        if len(known) <= _NAMES_COMPARED
        else sorted(known, key=lambda name: -sum(w in name.lower() for w in words))
    )
    by_ending: dict[str, list[str]] = {}
    for name in likeliest[:_NAMES_COMPARED]:
        by_ending.setdefault(name.rpartition("::")[2], []).append(name)
    whole = difflib.get_close_matches(form[:300], likeliest[:_NAMES_COMPARED], 3, cutoff=0.8)
    endings = difflib.get_close_matches(form.rpartition("::")[2][:300], by_ending, 3, cutoff=0.8)
    return list(dict.fromkeys([*whole, *(name for ending in endings for name in by_ending[ending])]))[:_SUGGESTED]


def _bare(typed: str) -> str:
    text = _AROUND.sub("", typed.strip())
    return re.sub(r"^(\S+\.py::[^\s\[]+(?:\[.*?\])?) - .*", r"\1", text)


def _parts(test_id: str) -> list[str]:
    """Split an id at its separators, but keep the test's parameters whole."""
    name, bracket, parameters = test_id.partition("[")
    return [part for part in (*_SEPARATORS.split(name), bracket + parameters) if part]
