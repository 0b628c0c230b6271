"""Among the tests that run changed code, which are likeliest to notice. docs/dependencies.md has the measurements."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Floats, Ints, flags, numbers
from flakypipe.ranking.places import rarity, words_of

# A test that runs half as many of the function's lines as another has an eighth of its odds.
_POWER_OF_DEPTH = 3
# In log odds, for sharing a word with the function's name that no other test has. Endings are cut off.
_RAREST_WORD, _WORD_LENGTHS, _MOST_WORDS = 3, range(3, 6), 40
_LEAST = 0.01


class Focus:
    def __init__(self, ids: pa.Array) -> None:
        """The cases of a parametrised test, and its variants, have one name."""
        names = pc.utf8_lower(pc.replace_substring_regex(ids, r"(?s)[\[(].*", "")).dictionary_encode()
        self._names, self._name_of = names.dictionary, numbers(names.indices)

    def odds(self, tests: Ints, depth: Floats, functions: Collection[str]) -> Floats:
        """About 1 on average. `depth` is a test's share of the most lines of a changed function that any ran."""
        name = self._name_of[tests]
        odds = depth**_POWER_OF_DEPTH * np.exp(_RAREST_WORD * self._likeness(functions)[name])
        # Tests of one name mostly fail together, so the second adds half as much as the first.
        order = np.lexsort((-odds, name))
        odds[order] /= 1 + np.arange(len(order)) - name[order].searchsorted(name[order])
        return np.asarray(np.maximum(odds / odds.mean(), _LEAST))

    def _likeness(self, functions: Collection[str]) -> Floats:
        words = {word[: _WORD_LENGTHS[-1]] for each in functions for word in words_of(each)}
        likeness = np.zeros(len(self._names))
        for word in sorted(word for word in words if len(word) in _WORD_LENGTHS)[:_MOST_WORDS]:
            has_it = flags(pc.match_substring(self._names, word))
            likeness = np.maximum(likeness, has_it * rarity(int(has_it.sum()), len(has_it)))
        return likeness
