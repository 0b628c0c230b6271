"""When a test became flaky, and which commits may have made it so. Time is counted in the test's own runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import betaln, logsumexp

from flakypipe.core.edits import Edits, is_prose, plain_path
from flakypipe.history.arrays import Array
from flakypipe.history.names import Names
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.status.quarantine import Flakes
from flakypipe.tables.flakes import FLAKE_ONSETS
from flakypipe.tables.inputs import CHANGES

# These are Beta priors on the rate: if it never changed, before an onset, and after one.
_STEADY, _BEFORE, _AFTER = (0.5, 5), (0.05, 10), (1, 5)
# An onset must explain the flakes so many times better than a steady rate, and multiply the rate by the second.
_LEAST_ODDS, _LEAST_RISE, _FEWEST_FLAKES = 20, 4, 3
# These are odds against any other commit: for one that edits the test, and for one that changes only prose.
_IF_EDITED, _IF_PROSE = 20, 0.01
_MOST_SUSPECTS = 20


def flake_onsets(history: Timeline, tests: pa.Table, flakes: Flakes) -> pa.Table:
    """`tests` are in order of name."""
    position, clean, clean_in_all = flakes.rows[["position", "clean", "clean_in_all"]].to_numpy().T
    row_of_test, starts = (
        Names(tests).number(flakes.names.table()),
        np.unique(flakes.rows["test"], return_index=True)[1],
    )
    found = [
        (test, rows, onset)
        for test, rows in enumerate(np.split(np.arange(len(position)), starts[1:]))
        if len(rows) >= _FEWEST_FLAKES
        and row_of_test[test] >= 0
        and (onset := _first_flake_after(clean[rows], clean_in_all[rows[0]])) is not None
    ]
    if not found:
        return FLAKE_ONSETS.schema.empty_table()
    commits, changes = history.commits.select(["commit", "time"]), history.snapshot.read(CHANGES)
    changes = changes.append_column("position", pc.index_in(changes["commit"], commits["commit"])).drop_null()
    changed_at, paths = changes["position"].to_numpy(), changes["path"].combine_chunks().dictionary_encode()
    names, path = paths.dictionary.to_pylist(), paths.indices.to_numpy()
    edits, usual_odds = Edits(names), np.ones(len(commits))
    usual_odds[np.setdiff1d(changed_at, changed_at[~np.array(list(map(is_prose, names)), bool)[path]])] = _IF_PROSE
    plain_names = pd.Index(map(plain_path, names))

    def rows_of(number: int, rows: Array, onset: int) -> Iterator[dict[str, Any]]:
        [test] = tests.select(["test_id", "variant", "file"]).slice(row_of_test[number], 1).to_pylist()
        at, before = position[rows], clean[rows[onset]]
        passes = flakes.passes.position_of(np.full(before, number), np.arange(before))
        after = (len(rows) - onset) / (len(rows) - onset + clean_in_all[rows[0]] - before)
        suspects = np.arange(at[onset - 1] + 1 if onset else passes.min(initial=at[0]), at[onset] + 1)
        # The earlier the commit, the more often the test must have passed by luck since.
        luck = (1 - min(after, 0.5)) ** (before - passes.searchsorted(suspects))
        suspects, luck = suspects[luck > 1e-4], luck[luck > 1e-4]
        edited_at = changed_at[plain_names.isin(edits.editing_paths(test["test_id"], test["file"] or ""))[path]]
        odds = luck * np.where(np.isin(suspects, edited_at), _IF_EDITED, usual_odds[suspects])
        best = np.argsort(-odds, kind="stable")[:_MOST_SUSPECTS]
        for each, blame in zip(suspects[best], odds[best] / odds[best].sum(), strict=True):
            yield test | {
                "commit": commits["commit"][each].as_py(),
                "blame": round(blame, 9),
                "rate_before": round(onset / max(onset + before, 1), 9),
                "rate_after": round(after, 9),
                "first_flake_commit": commits["commit"][at[onset]].as_py(),
                "known_on": commits["time"][at[onset + _FEWEST_FLAKES - 1]].as_py().date(),
            }

    return pa.Table.from_pylist([row for each in found for row in rows_of(*each)], FLAKE_ONSETS.schema)


def _first_flake_after(clean: Array, clean_in_all: int) -> int | None:
    """Return how many of a test's flakes came before its onset, if it has one."""
    count, steps = len(clean), clean + np.arange(len(clean))
    runs, latest = count + clean_in_all, steps[-_FEWEST_FLAKES]
    if not latest:
        return None

    def log_odds(step: Array) -> Array:
        early = steps.searchsorted(step)
        changed = _log_chance(early, step, _BEFORE) + _log_chance(count - early, runs - step, _AFTER)
        return np.asarray(changed - _log_chance(count, runs, _STEADY))

    # Between two flakes the odds are highest at an end, so most tests need no look at their other runs.
    ends = np.concatenate([[1], steps, steps + 1]).clip(1, latest)
    best = ends[(odds := log_odds(ends)).argmax()]
    early, least = steps.searchsorted(best), np.log(_LEAST_ODDS)
    if odds.max() < least or (count - early) / (runs - best) < _LEAST_RISE * early / best:
        return None
    return int(early) if logsumexp(log_odds(np.arange(1, latest + 1))) - np.log(runs) >= least else None


def _log_chance(flakes: Array | int, runs: Array | int, prior: tuple[float, float]) -> Array:
    return np.asarray(betaln(prior[0] + flakes, prior[1] + runs - flakes) - betaln(*prior))
