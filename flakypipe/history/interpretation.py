"""Apply the settings that change what stored results mean, so that changing one needs no source."""

from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.infrastructure import MAY_BE_INFRASTRUCTURE, is_infrastructure
from flakypipe.core.outcomes import Outcome
from flakypipe.core.privacy import NUL_SYMBOL

# A rank is an outcome as a number, in order of precedence.
RANK = {outcome: rank for rank, outcome in enumerate(Outcome)}
OUTCOME_NAMES = pa.array(map(str, Outcome))


def interpret(results: pa.Table, aliases: Mapping[str, str], infrastructure_patterns: Sequence[str]) -> pa.Table:
    """Replace old test ids with their new ids, and `outcome` with `rank`."""
    results = _without_nul(renamed(results, aliases))
    return results.drop_columns("outcome").append_column("rank", [ranks(results, infrastructure_patterns)])


def renamed(results: pa.Table, aliases: Mapping[str, str]) -> pa.Table:
    if not aliases:
        return results
    new_ids = pa.array(aliases.values()).take(pc.index_in(results["test_id"], pa.array(aliases)))
    return results.drop_columns("test_id").append_column("test_id", pc.coalesce(new_ids, results["test_id"]))


def ranks(results: pa.Table, infrastructure_patterns: Sequence[str]) -> npt.NDArray[np.int8]:
    """Return each result's outcome as a rank, after applying the infrastructure patterns."""
    rank: npt.NDArray[np.int8] = pc.index_in(results["outcome"], OUTCOME_NAMES).to_numpy().astype(np.int8)
    if infrastructure_patterns:
        suspect = np.flatnonzero(is_among(rank, *MAY_BE_INFRASTRUCTURE))
        messages = results["message"].cast(pa.large_string()).take(suspect)
        matching = [
            message
            for message in messages.unique().to_pylist()
            if is_infrastructure(message or "", infrastructure_patterns)
        ]
        rank[suspect[pc.is_in(messages, pa.array(matching, messages.type)).to_numpy()]] = RANK[Outcome.INTERNAL_ERROR]
    return rank


def _without_nul(rows: pa.Table) -> pa.Table:
    """Replace NUL in every text column, as `privacy.without_nul` does. Doing it here covers stored results too."""
    for index, column in enumerate(rows.columns):
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            characters = (chunk.buffers()[2] or b"" for chunk in column.chunks)
            if not all(np.frombuffer(each, np.uint8).all() for each in characters):
                rows = rows.set_column(index, rows.field(index), pc.replace_substring(column, "\0", NUL_SYMBOL))
    return rows


def is_among(rank: npt.NDArray[np.int8], *outcomes: Outcome) -> npt.NDArray[np.bool_]:
    return np.array([outcome in outcomes for outcome in Outcome])[rank]
