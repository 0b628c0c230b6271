"""Replay quarantine from each test's whole history, so that it does not depend on which nights ran.

Time is counted in clean passes. Flakes form a period until enough clean passes follow one of them. A test is held from
the flake that completes the evidence in its latest period, so after a release only fresh flakes bring it back.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config.night import JudgingSettings
from flakypipe.core.marks import Kind, Mark
from flakypipe.core.patterns import matches_any
from flakypipe.history.arrays import Array, pair
from flakypipe.history.names import Names, clean_passes
from flakypipe.history.renames import own_rows
from flakypipe.history.timeline import Timeline
from flakypipe.history.verdicts import Verdicts
from flakypipe.tables.declaration import LONG, TEST, TEXT, TIME
from flakypipe.tables.flakes import JUDGED_VERDICTS

# An open failure may yet prove real, so it is no evidence, and its message must not be used to excuse other failures.
IS_SETTLED_FLAKE = (pc.field("cause") == "flake") & ~pc.field("is_open")
# A period begins at the position `entry`, under the id `reported_id`. It ends at the time of a mark, or at the position
# `end`, where the test had passed as often as `demanded`. Until then, `end` is -1.
PERIODS = pa.schema(
    dict.fromkeys((*TEST, "reported_id"), TEXT) | dict.fromkeys(("entry", "demanded", "end"), LONG) | {"fixed_at": TIME}
)


class Flakes:
    """An instance holds all of a shard's settled flakes, and their tests' clean passes. `names` numbers the tests."""

    def __init__(self, history: Timeline, moves: pa.Table) -> None:
        """A flake counts under its test's current id, and keeps the id that it ran under as `reported_id`."""
        columns = [*TEST, "position", "last_result_at", "cause", "is_first", "is_open"]
        settled = history.snapshot.read_where(JUDGED_VERDICTS, columns, IS_SETTLED_FLAKE & pc.field("is_first"))
        settled = own_rows(history.snapshot, settled.append_column("reported_id", settled["test_id"]), moves)
        self.names = Names(settled)
        self.passes = clean_passes(history, self.names, moves)
        order = np.argsort(pair(self.names.of_rows, settled["position"].to_numpy()))
        # There is one row for each flake, however many commits it lasted.
        self.rows: pd.DataFrame = settled.select(["position", "last_result_at", "reported_id"]).take(order).to_pandas()
        self.rows["test"] = test = self.names.of_rows[order]
        self.rows["clean"] = self.passes.count_before(test, self.rows["position"].to_numpy())
        self.rows["clean_in_all"] = self.passes.count()[test]


def quarantine_periods(flakes: pd.DataFrame, rules: JudgingSettings) -> pd.DataFrame:
    """Return each flake with its `period`, the passes then `demanded`, and the period's `entry` position, if any."""
    test, clean = flakes["test"].to_numpy(), flakes["clean"].to_numpy()
    row, lookback = np.arange(len(flakes)), rules.quarantine_lookback_runs
    recent = row + 1 - np.searchsorted(pair(test, clean), pair(test, (clean - lookback + 1).clip(0)))
    runs = recent + clean.clip(max=lookback)
    by_own_rate = np.ceil(math.log(1 - rules.quarantine_confidence) / np.log1p(-recent / (runs + 1)))
    demanded = by_own_rate.astype(np.int64).clip(rules.quarantine_min_clean_runs)

    # Flakes that are too few for quarantine must not be forgotten while they are still recent.
    releases_at = clean + np.where(recent >= rules.quarantine_min_flakes, demanded, demanded.clip(lookback))
    starts_period = (np.diff(test, prepend=-1) != 0) | (clean >= np.roll(releases_at, 1))
    period = np.maximum.accumulate(row * starts_period)
    has_evidence = np.minimum(recent, row - period + 1) >= rules.quarantine_min_flakes
    entries = flakes["position"][has_evidence].groupby(period[has_evidence]).first()

    return flakes.assign(period=period, demanded=demanded, entry=entries.reindex(period).to_numpy())


def held_on_evidence(periods: pd.DataFrame) -> pd.DataFrame:
    """Return the tests whose flakes call for quarantine, before status, the manual lists and the cap apply."""
    latest = periods.drop_duplicates("test", keep="last").assign(since=lambda it: it["clean_in_all"] - it["clean"])
    held = latest[latest["entry"].notna() & (latest["since"] < latest["demanded"])]
    evidence = [
        f"It has flaked repeatedly, so it must pass {due:,} times in a row. It has passed {passed:,}."
        for due, passed in held[["demanded", "since"]].to_numpy().tolist()
    ]
    return held[["test"]].assign(
        position=held["entry"].to_numpy(np.int64),
        clean_runs_needed=held["demanded"] - held["since"],
        evidence=np.array(evidence, object),
    )


def with_fixes(periods: pd.DataFrame, tests: pa.Table, marks: pa.Table) -> pd.DataFrame:
    """Return the flakes from each entry on, with their test and the time of the next mark of a fix as `fixed_at`.

    After a test is marked as fixed, only a later flake holds it in quarantine.
    """
    rows = periods[periods["position"] >= periods["entry"]].join(tests.to_pandas(), on="test")
    rows, names = rows.assign(fixed_at=pd.Series(dtype="M8[us, UTC]")), rows.drop_duplicates("test")
    fixes = marks.filter(pc.field("kind") == Kind.FIXED.value).sort_by([("marked_at", "descending")])
    for mark in (Mark(**row) for row in fixes.to_pylist()):
        covered = [test for test, *name in names[["test", *TEST]].to_numpy() if mark.covers(*name)]
        rows.loc[rows["test"].isin(covered) & (rows["last_result_at"] <= mark.marked_at), "fixed_at"] = mark.marked_at
    return rows


def entries_and_releases(held: pd.DataFrame, passes: Verdicts) -> pa.Table:
    """Return a row of `PERIODS` for each time that evidence held a test. `held` is as `with_fixes` gives it."""
    periods = held.groupby(["period", "fixed_at"], dropna=False)
    held = held.assign(
        entry=periods["position"].transform("first"), reported_id=periods["reported_id"].transform("first")
    )
    last = held.drop_duplicates(["period", "fixed_at"], keep="last")
    end = passes.position_of(last["test"].to_numpy(), (last["clean"] + last["demanded"]).to_numpy() - 1)
    return pa.Table.from_pandas(last.assign(end=end), PERIODS, preserve_index=False)


@dataclass(frozen=True)
class Candidates:
    """An instance holds a shard's tests that evidence or the manual list would quarantine, and each variant's size."""

    # The columns are test_id, variant, is_broken, is_forced, and those of `held_on_evidence`, which may be null.
    tests: pd.DataFrame
    sizes: Counter[str]


def quarantine_candidates(tests: pa.Table, held: pd.DataFrame, rules: JudgingSettings) -> Candidates:
    is_broken = pc.equal(tests["status"], "broken").to_numpy()
    is_forced, is_forbidden = (listed_among(tests, each) for each in (rules.quarantine_force, rules.quarantine_forbid))
    held = held[~is_broken[held["test"].to_numpy()]].set_index("test")
    rows = np.union1d(held.index, np.flatnonzero(is_forced)).astype(np.int64)
    rows = rows[~is_forbidden[rows]]
    named = tests.select(TEST).take(rows).to_pandas().set_axis(rows)
    sizes = Counter({each["values"]: each["counts"] for each in pc.value_counts(tests["variant"]).to_pylist()})
    return Candidates(named.assign(is_broken=is_broken[rows], is_forced=is_forced[rows]).join(held), sizes)


def quarantine(
    shards: Sequence[Candidates], commits: pd.DataFrame, as_of: date, rules: JudgingSettings
) -> pd.DataFrame:
    """Return the tests in quarantine. Where the cap is reached, the tests that entered first keep their places."""
    tests = pd.concat(shard.tests for shard in shards).sort_values(["position", *TEST], ignore_index=True)
    sizes = tests["variant"].map(sum((shard.sizes for shard in shards), Counter())).to_numpy(float)
    # The added 1e-9 keeps 0.29 * 100 from rounding down to 28.
    places = np.floor(sizes * rules.quarantine_max_share + 1e-9).clip(rules.quarantine_min_places)
    tests = tests[tests["is_forced"] | ((~tests["is_forced"]).groupby(tests["variant"]).cumsum() <= places)]

    by_hand = np.where(
        tests["is_broken"], "It is on the manual list, although it is broken.", "It is on the manual list."
    )
    reasons = zip(np.where(tests["is_forced"], by_hand, ""), tests["evidence"].fillna(""), strict=True)
    days = np.array([*commits["time"].dt.date, as_of])
    return tests.assign(
        since=days[tests["position"].fillna(-1).to_numpy(np.int64)],
        reason=[" ".join(each).strip() for each in reasons],
        clean_runs_needed=tests["clean_runs_needed"].fillna(0).astype(np.int64),
    )


def listed_among(tests: pa.Table, patterns: list[str]) -> Array:
    return matches_any(tests["test_id"], patterns)
