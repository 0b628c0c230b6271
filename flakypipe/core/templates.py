"""Make templates of one test's messages, in which only the parts that have been seen to vary are masked.

`#` stands for a number and `<*>` for a word. The result does not depend on the order of the messages.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

_NUMBER = r"\d++(?:[.,:]\d++)*+"
_TOKEN = re.compile(r"\w+(?:(?<=\d)[.,:]\d\w*)*|.")
_ANY_WORD = "<*>"
_MOST_TOKENS = 80
# `KeyError: 'name'` says nothing without its name.
_FEWEST_WORDS = 4

Tokens = tuple[str, ...]


def templates(occurrences: Mapping[str, int], values_to_vary: int = 2) -> dict[str, str]:
    """Return the template of each wording, given how often each wording was seen.

    A number varies if it took `values_to_vary` values, or never the same value twice. A word needs one value more.
    """
    tokens = {text: _tokens(text) for text in occurrences}
    if len(tokens) == 1:  # Most tests have only one wording, in which nothing varies.
        return {text: "".join(each) for text, each in tokens.items()}
    shapes = {text: tuple(re.sub(_NUMBER, "#", token) for token in tokens[text]) for text in occurrences}
    merged = _without_varying_words(set(shapes.values()), values_to_vary + 1)
    families: dict[Tokens, list[str]] = defaultdict(list)
    for text, shape in shapes.items():
        families[merged.get(shape, shape)].append(text)

    found = {}
    for shape, texts in families.items():
        enough = max(min(values_to_vary, sum(occurrences[text] for text in texts)), 2)
        varies = [len(set(values)) >= enough for values in zip(*(tokens[text] for text in texts), strict=True)]
        for text in texts:
            parts = zip(shape, tokens[text], varies, strict=True)
            found[text] = "".join(mask if is_masked else token for mask, token, is_masked in parts)
    return found


def fits(wording: str, template: str) -> bool:
    pattern = re.escape(template).replace(r"\#", f"(?:{_NUMBER}|#)").replace(re.escape(_ANY_WORD), r"[\w#]++")
    return bool(re.fullmatch(pattern, "".join(_tokens(wording))))


def _tokens(text: str) -> Tokens:
    return tuple(_TOKEN.findall(text)[:_MOST_TOKENS])


def _without_varying_words(shapes: set[Tokens], values_to_vary: int) -> dict[Tokens, Tokens]:
    """Merge shapes that agree in all but one word. The first word names the error, so it is never masked."""
    alike: dict[Tokens, list[Tokens]] = defaultdict(list)
    for shape in shapes if len(shapes) >= values_to_vary else ():
        words = [position for position, token in enumerate(shape) if token[0].isalpha()]
        for position in words[1:] if len(words) >= _FEWEST_WORDS else ():
            if not shape[position].endswith(("Error", "Exception")):
                alike[(*shape[:position], _ANY_WORD, *shape[position + 1 :])].append(shape)
    return {shape: key for key in sorted(alike) if len(alike[key]) >= values_to_vary for shape in alike[key]}
