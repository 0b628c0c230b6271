"""Match the patterns of quarantine lists and projects, in which `*` stands for any text and all else is literal."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import Flags, flags, texts


def matches_any(names: pa.Array | pa.ChunkedArray, patterns: Collection[str]) -> Flags:
    exact = [pattern for pattern in patterns if "*" not in pattern]
    is_matched = flags(pc.is_in(names, texts(exact))) if exact else np.zeros(len(names), bool)
    for start, *rest in (pattern.split("*") for pattern in patterns if "*" in pattern):
        whole = rf"(?s)\A{'.*'.join(map(re.escape, [start, *rest]))}\z"
        found = pc.match_substring_regex(names, whole) if any(rest) else pc.starts_with(names, start)
        is_matched |= flags(pc.and_kleene(found, found.is_valid()))
    return is_matched
