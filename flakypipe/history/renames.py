"""Find the test ids that will not be reported again, and the new ids of tests that were moved or renamed."""

from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.arrow import numbers
from flakypipe.core.edits import Edits
from flakypipe.core.packages import buckets_of, cases_and_suites
from flakypipe.history.arrays import Array, extreme_by, high_of, look_up, number_pairs, pair
from flakypipe.history.names import under_new_ids
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import NEW_ID, REMOVED_TESTS
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.store import PRESENCE
from flakypipe.warehouse import Snapshot

# A failing test is gone once it has missed this many runs, and would miss that many this seldom by chance.
_FEWEST_MISSED, _BY_CHANCE = 3, 0.0001
# Ids are made up if similar ids were each seen once, on this many commits, and are this share of all similar ids.
_FEWEST_MADE_UP, _MADE_UP_SHARE = 3, 0.8
# Not every test runs on every commit, so the new id may be first seen some runs after the old.
_MOST_RUNS_IN_A_MOVE = 5
# Fewer equal names may be a coincidence, unless the changes show the old file too.
_FEWEST_IN_A_MOVE = 3
# Names are compared letter by letter only if a suite has at most this many pairs, and must be this much alike.
_MOST_PAIRS, _LEAST_LIKENESS = 2500, 0.7
# An old and a new id are the same test if they alone share one of these keys, which are tried in order.
_LIKENESSES = (["name", "siblings", "holder"], ["name", "siblings"], ["name", "holder"], ["name"])


def removed_tests(snapshot: Snapshot) -> pa.Table:
    """Return the removed tests, with the new id of any that moved. A test may move to any package, so all are read."""
    born, ended = np.zeros((2, 0), np.int64)
    for rows in snapshot.batches(PRESENCE, ["first_run", "last_run", "missed"]):
        born = np.union1d(born, rows["first_run"])
        ended = np.union1d(ended, rows.filter(pc.field("missed") > 0)["last_run"])
    gaps = np.arange(1, _MOST_RUNS_IN_A_MOVE + 1)
    may_be_new_id = pc.field("first_run").isin(np.add.outer(ended, gaps).ravel())
    may_have_moved = pc.field("last_run").isin(np.subtract.outer(born, gaps).ravel()) & (pc.field("missed") > 0)
    is_gone = pc.field("is_made_up") | pc.field("is_dropped")
    found = snapshot.read_where(PRESENCE, PRESENCE.names, is_gone | may_be_new_id | may_have_moved)
    if not len(found):
        return REMOVED_TESTS.schema.empty_table()
    tests = found.sort_by([(name, "ascending") for name in TEST]).to_pandas()

    paths = snapshot.read(CHANGES)
    position = pc.index_in(paths["commit"], Timeline.of(snapshot).commits["commit"].combine_chunks())
    changes = pa.table({"position": position, "path": paths["path"]}).drop_null().to_pandas()
    case, suite, suites = cases_and_suites(pa.array(tests["test_id"], pa.large_string()))
    new_id = _new_ids(tests.assign(suite=suite[case])[~tests["is_made_up"]], suites, changes).reindex(tests.index)
    gone = tests.assign(**{NEW_ID: new_id})[tests["is_made_up"] | tests["is_dropped"] | new_id.notna()]
    return pa.Table.from_pandas(gone, REMOVED_TESTS.schema, preserve_index=False)


def moves_of(snapshot: Snapshot) -> pa.Table:
    return snapshot.read(REMOVED_TESTS).filter(pc.field(NEW_ID).is_valid())


def with_former_ids(snapshot: Snapshot) -> tuple[Snapshot, pa.Table]:
    """Return the snapshot, with its shard extended to the old ids of its tests, and all moves."""
    moves, shard = moves_of(snapshot), snapshot.shard
    if shard:
        former = moves["test_id"].filter(shard.holds(buckets_of(moves[NEW_ID])))
        snapshot = snapshot.of_shard(replace(shard, moved_in=frozenset(former.to_pylist())))
    return snapshot, moves


def own_rows(snapshot: Snapshot, rows: pa.Table, moves: pa.Table) -> pa.Table:
    """Give the rows their new ids, and drop the rows that then belong to another shard."""
    rows = under_new_ids(rows, moves)
    return rows.filter(snapshot.shard.holds(buckets_of(rows["test_id"]))) if snapshot.shard and len(moves) else rows


def with_absences(tests: pd.DataFrame) -> pd.DataFrame:
    """Add `is_made_up` and `is_dropped` to rows from `presence_of`, which must cover whole packages."""
    if tests.empty:
        return tests.assign(is_made_up=False, is_dropped=False)
    ids = pa.array(tests["test_id"], pa.large_string())
    case, suite, suites = cases_and_suites(ids)
    variant, suite = pd.factorize(tests["variant"])[0], suite[case]

    # A module that cannot be loaded is listed under its own name, which is the suite of its tests.
    jobs, job = np.unique(pair(suite, variant), return_inverse=True)
    newest = extreme_by(np.maximum, job, tests["last"].to_numpy(), len(jobs))
    as_suite = pc.index_in(ids, suites).fill_null(len(suites)).to_numpy()
    has_suite_run = np.maximum(newest[job], look_up(jobs, newest, pair(as_suite, variant))) > tests["last"]
    attendance = (tests["commits"] + 1) / (tests["last_run"] - tests["first_run"] + 3)
    is_overdue = (tests["missed"] >= _FEWEST_MISSED) & ((1 - attendance) ** tests["missed"] < _BY_CHANCE)
    # A test that passed last time may only have been left out by selection, which never leaves out a failing test.
    is_dropped = tests["ended_badly"] & (is_overdue | (has_suite_run & ~tests["has_passed"]))
    return tests.assign(is_made_up=_is_made_up(tests, variant), is_dropped=is_dropped)


def _is_made_up(tests: pd.DataFrame, variant: Array) -> Array:
    """Say which ids are made up: they differ only in parameters or numbers, and new ones appear on many commits."""
    is_once = (tests["commits"] == 1).to_numpy()
    if is_once.sum() < _FEWEST_MADE_UP:
        return np.zeros(len(tests), bool)
    pattern = pc.replace_substring_regex(pa.array(tests["test_id"]), r"(?s)[\[(].*|[0-9a-fA-F-]*\d[0-9a-fA-F-]*", "#")
    family = number_pairs(pd.factorize(pattern.to_pandas())[0], variant)
    first_seen = np.unique(pair(family, tests["first"].to_numpy())[is_once])
    commits = np.bincount(high_of(first_seen), minlength=family.max() + 1)
    share = np.bincount(family, is_once) / np.bincount(family)
    return np.asarray(is_once & ((commits >= _FEWEST_MADE_UP) & (share >= _MADE_UP_SHARE))[family])


def _new_ids(tests: pd.DataFrame, suites: pa.Array, changes: pd.DataFrame) -> "pd.Series[str]":
    """Return the current id of each moved test, indexed by its row in `tests`."""
    ended, gaps = tests[tests["missed"] > 0], range(1, _MOST_RUNS_IN_A_MOVE + 1)
    # Runs are numbered in one sequence over all variants, so equal numbers belong to one variant.
    next_runs = np.unique(np.concatenate([(ended["last_run"] + gap)[ended["missed"] >= gap] for gap in gaps]))
    born = tests[tests["first_run"].isin(next_runs)]
    ended = ended[np.isin(ended["last_run"], np.subtract.outer(born["first_run"].unique(), gaps))]
    if ended.empty:
        return pd.Series(dtype=object)
    ended, born = (_with_names(each, suites) for each in (ended, born))
    ended, born = _alike(ended, born), _alike(born, ended)

    new_id: dict[int, int] = {}
    for first, new in born.groupby("first"):
        old = ended[np.isin(ended["last_run"], np.subtract.outer(new["first_run"].unique(), gaps))]
        old = _alike(old[~old.index.isin(new_id)], new)
        if len(old):
            paths = changes["path"][(changes["position"] > old["last"].min()) & (changes["position"] <= first)]
            new_id |= _moved(old, new, list(paths))
    # Newer ids come last, so in reverse order the end of each chain of moves is already known.
    for row in reversed(new_id):
        new_id[row] = new_id.get(new_id[row], new_id[row])
    return pd.Series(tests["test_id"].loc[list(new_id.values())].to_numpy(object), list(new_id), object)


def _alike(tests: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    return tests[tests["name"].isin(others["name"]) | tests["suite"].isin(others["suite"])]


def _with_names(tests: pd.DataFrame, suites: pa.Array) -> pd.DataFrame:
    """Add each test's `name` in its suite, and the suite's last word (`holder`), digest (`siblings`) and `size`."""
    suite = pd.Series(suites.take(tests["suite"].to_numpy()).to_pylist(), tests.index, object)
    tests = tests.assign(
        name=pd.Series(
            [id_[len(start) :] for id_, start in zip(tests["test_id"], suite, strict=True)], tests.index, object
        ),
        holder=suite.str.replace(r"(?s)^.*\W", "", regex=True),
    )
    digests = (pd.util.hash_pandas_object(tests["name"], index=False) % 2**32).groupby(
        [tests["suite"], tests["variant"]]
    )
    return tests.assign(siblings=digests.transform("sum"), size=digests.transform("size"))[tests["name"] != ""]


def _moved(old: pd.DataFrame, new: pd.DataFrame, paths: list[str]) -> dict[int, int]:
    """Map the rows of old ids to the rows of their new ids.

    Both files must be in `paths`. A whole suite that keeps its names needs only the new file, or an empty `paths`.
    """
    edits = Edits(paths)
    old, new = (
        each.assign(
            row=each.index,
            is_edited=[bool(edits.editing_path(*test)) for test in zip(each["test_id"], each["file"], strict=True)],
        )
        for each in (old, new)
    )
    new_id: dict[int, int] = {}
    for likeness in _LIKENESSES:
        key = ["variant", *likeness]
        left, right = (
            old[~old.index.isin(new_id)],
            new[~new.index.isin(new_id.values()) & (new["is_edited"] | (not paths))],
        )
        pairs = left.drop_duplicates(key, keep=False).merge(right.drop_duplicates(key, keep=False), on=key)
        is_whole = ("siblings" in likeness) & (pairs["size_x"] >= _FEWEST_IN_A_MOVE)
        pairs = pairs[pairs["is_edited_x"] | is_whole]
        new_id |= dict(zip(pairs["row_x"], pairs["row_y"], strict=True))
    left, right = old[~old.index.isin(new_id) & old["is_edited"]], new[~new.index.isin(new_id.values())]
    suites = dict(list(right.groupby(["variant", "suite"])))
    for suite, gone in left.groupby(["variant", "suite"]):
        if suite in suites:
            new_id |= renamed(gone["name"].to_dict(), suites[suite]["name"].to_dict())
    return new_id


def renamed(gone: dict[Any, str], added: dict[Any, str]) -> dict[Any, Any]:
    """Pair the names that an edit removed from a suite with the added names: a lone pair, or mutually nearest ones."""
    if len(gone) == len(added) == 1:
        return dict(zip(gone, added, strict=True))
    if len(gone) * len(added) > _MOST_PAIRS:
        return {}
    likeness = np.array(
        [[SequenceMatcher(None, one, other).ratio() for other in added.values()] for one in gone.values()]
    )
    is_best = (likeness == likeness.max(axis=0)) & (likeness == likeness.max(axis=1)[:, None])
    is_best &= (is_best.sum(axis=0) == 1) & (is_best.sum(axis=1) == 1)[:, None] & (likeness >= _LEAST_LIKENESS)
    return {list(gone)[one]: list(added)[other] for one, other in np.argwhere(is_best)}


def presence_of(history: Timeline, totals: pa.Table) -> pd.DataFrame:
    """Return `totals` with `has_passed`, `ended_badly`, `first_run`, `last_run` and `missed`.

    The last three count the commits that the test's variant ran on. `missed` counts the ones after `last_run`.
    """
    variants, of_runs, positions = history.runs_of_variants()
    keys, variant = np.unique(pair(of_runs, positions)), numbers(pc.index_in(totals["variant"], variants))
    first, last = numbers(totals["first"]), numbers(totals["last"])
    first_run, last_run, end = (
        np.searchsorted(keys, pair(variant, at)) for at in (first, last, 0 * last + len(history))
    )
    tests: pd.DataFrame = totals.to_pandas(types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get)
    return tests.assign(
        has_passed=tests["passes"] > 0,
        ended_badly=tests["last_bad"] == last,
        first_run=first_run,
        last_run=last_run,
        missed=end - last_run - 1,
    )
