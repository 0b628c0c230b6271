"""Find when a test became flaky, and which commits may have made it so. Time is counted in the test's own runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import betaln

from flakypipe.core.edits import Edits, plain_path
from flakypipe.history.arrays import Array
from flakypipe.history.names import Names
from flakypipe.history.timeline import Timeline
from flakypipe.judge.changes import are_prose
from flakypipe.pipeline.status.quarantine import Flakes
from flakypipe.tables.flakes import FLAKE_ONSETS
from flakypipe.tables.inputs import CHANGES

# These are Beta priors on the rate: if it never changed, before an onset, and after one.
_STEADY, _BEFORE, _AFTER = (0.5, 5), (0.05, 10), (1, 5)
# An onset must explain the flakes better than a steady rate by these odds, and multiply the rate by `_LEAST_RISE`.
_LEAST_LOG_ODDS, _LEAST_RISE, _FEWEST_FLAKES = np.log(20), 4, 3
# These are the odds, relative to other commits, of a commit that edits the test and of one that changes only prose.
_IF_EDITED, _IF_PROSE = 20, 0.01
_MOST_SUSPECTS = 20


def flake_onsets(history: Timeline, tests: pa.Table, flakes: Flakes) -> pa.Table:
    """Return the rows of `flake_onsets`. `tests` must be sorted by name."""
    position, clean, clean_in_all = flakes.rows[["position", "clean", "clean_in_all"]].to_numpy().T
    row_of_test = Names(tests).number(flakes.names.table())
    found = [each for each in _onsets(flakes.rows) if row_of_test[each[0]] >= 0]
    if not found:
        return FLAKE_ONSETS.schema.empty_table()
    commits, changes = history.commits.select(["commit", "time"]), history.snapshot.read(CHANGES)
    changes = changes.append_column("position", pc.index_in(changes["commit"], commits["commit"])).drop_null()
    changed_at, paths = changes["position"].to_numpy(), changes["path"].combine_chunks().dictionary_encode()
    names, path = paths.dictionary.to_pylist(), paths.indices.to_numpy()
    edits, usual_odds = Edits(names), np.ones(len(commits))
    is_page = are_prose(pd.Index(names), tests.select(["test_id", "file"]).to_pandas(types_mapper=pd.ArrowDtype))
    usual_odds[np.setdiff1d(changed_at, changed_at[~is_page[path]])] = _IF_PROSE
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


def _onsets(flakes: pd.DataFrame) -> Iterator[tuple[int, Array, int]]:
    """Yield each test that has an onset, its rows of `flakes`, and how many of those came before the onset."""
    test, clean, clean_in_all = flakes[["test", "clean", "clean_in_all"]].to_numpy(np.int64).T
    count = np.bincount(test)
    start = np.cumsum(count) - count
    earlier_flakes = np.arange(len(test)) - start[test]
    step, runs = clean + earlier_flakes, count + clean_in_all[start]
    steady = _log_chance(count, runs, _STEADY)
    latest = step[(start + count - _FEWEST_FLAKES).clip(0)] * (count >= _FEWEST_FLAKES)

    def log_odds(tests: Array, steps: Array, early: Array) -> Array:
        changed = _log_chance(early, steps, _BEFORE) + _log_chance(count[tests] - early, runs[tests] - steps, _AFTER)
        return np.asarray(changed - steady[tests])

    def has_risen(tests: Array, steps: Array, early: Array) -> Array:
        return np.asarray((count[tests] - early) * steps >= _LEAST_RISE * early * (runs[tests] - steps))

    # A rise shows most clearly at a flake, so the other runs of most tests need not be checked.
    flake = np.stack([test, step, earlier_flakes])
    flake = flake[:, (step > 0) & (step <= latest[test]) & has_risen(*flake)]
    for each in np.unique(flake[0, log_odds(*flake) >= _LEAST_LOG_ODDS]):
        steps = np.arange(1, latest[each] + 1)
        rows = start[each] + np.arange(int(count[each]))
        early = step[rows].searchsorted(steps)
        odds = log_odds(each, steps, early)
        best = odds.argmax()
        is_likely = np.logaddexp.reduce(odds) - np.log(runs[each]) >= _LEAST_LOG_ODDS
        if is_likely and has_risen(each, steps[best], early[best]):
            yield each, rows, early[best]


def _log_chance(flakes: Array, runs: Array, prior: tuple[float, float]) -> Array:
    return np.asarray(betaln(prior[0] + flakes, prior[1] + runs - flakes) - betaln(*prior))
