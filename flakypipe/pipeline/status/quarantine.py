"""Quarantine, replayed from each test's whole history so that it does not depend on which nights ran.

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
from flakypipe.core.marks import Kind, Mark, latest_mark
from flakypipe.core.patterns import matches_any
from flakypipe.history.arrays import Array, pair
from flakypipe.tables.declaration import TEST

# A failure that is still open may yet prove real: it is no evidence, and must not teach anyone to excuse its message.
IS_SETTLED_FLAKE = (pc.field("cause") == "flake") & ~pc.field("is_open")


def evidence_among(verdicts: pa.Table) -> pd.DataFrame:
    """One row per flake, however many commits it lasted, in order."""
    flakes: pd.DataFrame = (
        verdicts.filter(IS_SETTLED_FLAKE & pc.field("is_first")).select(["test", "position"]).to_pandas()
    )
    return flakes.sort_values(["test", "position"], ignore_index=True)


def quarantine_periods(flakes: pd.DataFrame, clean: Array, rules: JudgingSettings) -> pd.DataFrame:
    """Each flake with its `period`, the passes then `demanded`, and the position of that period's `entry`, if any."""
    test, row, lookback = flakes["test"].to_numpy(), np.arange(len(flakes)), rules.quarantine_lookback_runs
    recent = row + 1 - np.searchsorted(pair(test, clean), pair(test, (clean - lookback + 1).clip(0)))
    runs = recent + clean.clip(max=lookback)
    by_own_rate = np.ceil(math.log(1 - rules.quarantine_confidence) / np.log1p(-recent / (runs + 1)))
    demanded = by_own_rate.astype(np.int64).clip(rules.quarantine_min_clean_runs)

    # Too few flakes to enter must not be forgotten while they are still recent.
    releases_at = clean + np.where(recent >= rules.quarantine_min_flakes, demanded, demanded.clip(lookback))
    starts_period = (np.diff(test, prepend=-1) != 0) | (clean >= np.roll(releases_at, 1))
    period = np.maximum.accumulate(row * starts_period)
    has_evidence = np.minimum(recent, row - period + 1) >= rules.quarantine_min_flakes
    entries = flakes["position"][has_evidence].groupby(period[has_evidence]).first()

    replayed = pd.DataFrame({"test": test, "period": period, "clean": clean})
    return replayed.assign(demanded=demanded, entry=entries.reindex(period).to_numpy())


def held_on_evidence(flakes: pd.DataFrame, clean: Array, clean_in_all: Array, rules: JudgingSettings) -> pd.DataFrame:
    """The tests whose flakes call for quarantine, before status, the manual lists and the cap have their say.

    The arrays give, for each flake, its test's clean passes before it and in all.
    """
    latest = (
        quarantine_periods(flakes, clean, rules).assign(since=clean_in_all - clean).drop_duplicates("test", keep="last")
    )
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


def without_fixed(held: pd.DataFrame, verdicts: pa.Table, tests: pa.Table, marks: pa.Table) -> pd.DataFrame:
    """A test that is marked as fixed stays out until it flakes again. `tests` is in order of name."""
    fixes = [Mark(**row) for row in marks.filter(pc.field("kind") == Kind.FIXED.value).to_pylist()]
    if not fixes:
        return held
    latest = verdicts.filter(IS_SETTLED_FLAKE).group_by("test").aggregate([("last_result_at", "max")]).to_pydict()
    flaked_at = dict(zip(latest["test"], latest["last_result_at_max"], strict=True))
    names = tests.select(TEST).take(held["test"].to_numpy()).to_pylist()
    found = (latest_mark(fixes, [Kind.FIXED], **name) for name in names)
    is_held = [not fix or flaked_at[test] > fix.marked_at for test, fix in zip(held["test"], found, strict=True)]
    return held[np.array(is_held, bool)]


@dataclass(frozen=True)
class Candidates:
    """Of a shard: the tests that evidence or the manual list would put in quarantine, and how many each variant has."""

    # test_id, variant, is_broken, is_forced, and what `held_on_evidence` gives, if it gave a row.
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
    """Where the cap bites, those that entered first keep their places."""
    tests = pd.concat(shard.tests for shard in shards).sort_values(["position", *TEST], ignore_index=True)
    sizes = tests["variant"].map(sum((shard.sizes for shard in shards), Counter())).to_numpy(float)
    # The hair keeps 0.29 * 100 from rounding down to 28.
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
