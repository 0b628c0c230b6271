"""Divide the picks among shards. Each shard computes the division itself, so all must see the same tables."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import accumulate, groupby

import numpy as np

from flakypipe.ci.select.result import Pick, Selection, Skip, Split, runners_like
from flakypipe.core.identity import TITLE_SEPARATOR, pytest_node_id, split_id
from flakypipe.ranking.picking import costs
from flakypipe.warehouse import Snapshot, Warehouse

# git rounds a commit's time down to the second.
_ROUNDING = timedelta(seconds=1)
# A file that is too long for one shard is cut so finely that this many parts fill a shard.
_PARTS_PER_SHARD = 8


def release_at(warehouse: Warehouse, moment: datetime, *, or_first: bool) -> Snapshot | None:
    """Return the release that was current at the moment, if it is still kept. No later release changes the answer."""
    release = None
    for release in warehouse.releases():
        if (release.published_at or release.created_at) < moment + _ROUNDING:
            return Snapshot(warehouse.store, release)
    return Snapshot(warehouse.store, release) if or_first and release and not release.previous_id else None


def divide(selection: Selection, split: Split) -> Selection:
    """Give each file, the longest first, to the shard that has the least work so far."""
    durations = np.array(
        [math.nan if it.expected_duration_s is None else it.expected_duration_s for it in selection.picks]
    )
    cost: dict[str, float] = defaultdict(float)
    for pick, each in zip(selection.picks, costs(durations).tolist(), strict=True):
        cost[pick.test_id] += each
    loads, shard_of = [(0.0, number + 1) for number in range(split.count)], dict[str, int]()
    units = _units([*selection.picks, *selection.skipped], cost, math.fsum(cost.values()) / split.count)
    for length, unit in sorted(((math.fsum(cost[it] for it in unit), unit) for unit in units), reverse=True):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + length, number))
        shard_of |= dict.fromkeys(unit, number)
    known = Counter(shard_of[pick.test_id] for pick in selection.picks)
    size = f"Shard {split} has {known[split.number]:,} of the {known.total():,} known tests that are to run."
    return replace(selection, split=replace(split, shard_of=shard_of), notices=[*selection.notices, size])


def _units(tests: list[Pick | Skip], cost: dict[str, float], fair_share: float) -> Iterator[list[str]]:
    """Yield the test ids of each file. Cut a file into parts only if it overfills a shard and its runner allows it."""
    files, divisible = defaultdict(set), runners_like("pytest")
    for test in {test.test_id: test for test in sorted(tests, key=lambda test: test[:4])}.values():
        files[_file_of(test), test.runner in divisible].add(test.test_id)
    for (_, can_cut), members in files.items():
        ids = sorted(members)
        starts = list(accumulate((cost[test_id] for test_id in ids), initial=0.0))
        if not can_cut or starts[-1] <= fair_share:
            yield ids
            continue
        parts = groupby(zip(starts, ids, strict=False), lambda it: it[0] * _PARTS_PER_SHARD // fair_share)
        yield from ([test_id for _, test_id in part] for _, part in parts)


def _file_of(test: Pick | Skip) -> str:
    group = split_id(test.test_id)[0].partition(TITLE_SEPARATOR)[0]
    if test.runner in ("go", "maven", "gradle", "testng", "bazel"):
        return group.partition("$")[0]
    return test.file or (pytest_node_id(test.test_id).partition("::")[0] if test.runner == "pytest" else group)
