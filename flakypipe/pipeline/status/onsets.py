"""When a test became flaky, and which commits may have made it so. Time is counted in the test's own runs."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import betaln, logsumexp

from flakypipe.core.edits import Edits, is_prose
from flakypipe.history.arrays import Array
from flakypipe.history.names import Names, clean_passes
from flakypipe.history.timeline import Timeline
from flakypipe.tables.flakes import FLAKE_ONSETS
from flakypipe.tables.inputs import CHANGES
from flakypipe.warehouse import Snapshot

# These are Beta priors on the rate: if it never changed, before an onset, and after one.
_STEADY, _BEFORE, _AFTER = (0.5, 5), (0.05, 10), (1, 5)
# An onset must explain the flakes so many times better than a steady rate, and multiply the rate by the second.
_LEAST_ODDS, _LEAST_RISE, _FEWEST_FLAKES = 20, 4, 3
# These are odds against any other commit: for one that edits the test, and for one that changes only prose.
_IF_EDITED, _IF_PROSE = 20, 0.01
_MOST_SUSPECTS = 20


def flake_onsets(
    snapshot: Snapshot, tests: pa.Table, flakes: pd.DataFrame, clean: Array, clean_in_all: Array
) -> pa.Table:
    """`flakes` has a row of `tests` and a position. The arrays give its test's clean passes before it, and in all."""
    numbers, starts = np.unique(flakes["test"], return_index=True)
    found = {
        test: (rows, onset)
        for test, rows in zip(numbers.tolist(), np.split(np.arange(len(flakes)), starts[1:]), strict=False)
        if len(rows) >= _FEWEST_FLAKES and (onset := _first_flake_after(clean[rows], clean_in_all[rows[0]])) is not None
    }
    if not found:
        return FLAKE_ONSETS.schema.empty_table()
    history, named = Timeline.of(snapshot), tests.take(list(found))
    names, commits = Names(named), history.commits.select(["commit", "time"]).to_pylist()
    passer, passed_at = clean_passes(history, names, set(named["test_id"].to_pylist())).each()
    paths = snapshot.read(CHANGES).to_pandas().groupby("commit")["path"].agg(list).to_dict()

    @cache
    def change_at(position: int) -> tuple[Edits, float]:
        """With the commit's odds for a test that it does not edit."""
        changed = paths.get(commits[position]["commit"], [])
        return Edits(changed), _IF_PROSE if changed and all(map(is_prose, changed)) else 1

    def rows_of(test: dict[str, Any], passes: Array, rows: Array, onset: int) -> Iterator[dict[str, Any]]:
        at, before = flakes["position"].to_numpy()[rows], clean[rows[onset]]
        after = (len(rows) - onset) / (len(rows) - onset + clean_in_all[rows[0]] - before)
        suspects = np.arange(at[onset - 1] + 1 if onset else passes.min(initial=at[0]), at[onset] + 1)
        # The earlier the commit, the more often the test must have passed by luck since.
        luck = (1 - min(after, 0.5)) ** (passes.searchsorted(at[onset]) - passes.searchsorted(suspects))
        suspects, luck = suspects[luck > 1e-4], luck[luck > 1e-4]
        odds = luck * [_odds(*change_at(each), test) for each in suspects]
        best = np.argsort(-odds, kind="stable")[:_MOST_SUSPECTS]
        for each, blame in zip(suspects[best], odds[best] / odds[best].sum(), strict=True):
            yield test | {
                "commit": commits[each]["commit"],
                "blame": round(blame, 9),
                "rate_before": round(onset / max(onset + before, 1), 9),
                "rate_after": round(after, 9),
                "first_flake_commit": commits[at[onset]]["commit"],
                "known_on": commits[at[onset + _FEWEST_FLAKES - 1]]["time"].date(),
            }

    each = zip(named.select(["test_id", "variant", "file"]).to_pylist(), names.of_rows, found.values(), strict=True)
    rows = [row for test, number, onset in each for row in rows_of(test, np.sort(passed_at[passer == number]), *onset)]
    return pa.Table.from_pylist(rows, FLAKE_ONSETS.schema)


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


def _odds(edits: Edits, otherwise: float, test: dict[str, Any]) -> float:
    return _IF_EDITED if edits.editing_path(test["test_id"], test["file"] or "") else otherwise
