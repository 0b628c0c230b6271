"""Choose the tests to run, from the request and from what the nightly run learned."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakypipe.ci.select.result import Pick, Selection, Skip
from flakypipe.core.arrow import Flags, Ints
from flakypipe.core.edits import plain_path
from flakypipe.core.identity import TITLE_SEPARATOR, bazel_id, normalise, pytest_test_id, split_id
from flakypipe.core.text import counted
from flakypipe.errors import ConfigError
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.picking import Ranking, allowance, edited, rank
from flakypipe.ranking.reach import Link, Reached
from flakypipe.ranking.state import State

_NO_CANDIDATES = "The list of candidates is empty, so every known test is skipped. Did the command that wrote it fail?"
_NEVER_SEEN = "new: never seen"
_IDLE = "has no verdict yet: only skipped or not started"

_REASON_BY_LINK = {
    Link.OUTDATED: "code that it runs has changed since its dependencies were recorded",
    Link.UNKNOWN_FILE: "may use a changed file that no record of dependencies knows",
    Link.UNRECORDED: "has no recent record of dependencies",
    Link.IMPORT: "imports the changed file ",
    Link.FILE: "uses the changed file ",
    Link.FUNCTION: "runs a changed function of ",
}
# A risk or nearness below these limits is not given as the reason for a pick.
_LEAST_BREAKS, _LEAST_NEARNESS = 0.02, 2


def _match_candidates(listed: Sequence[str], ids: Sequence[str], files: Sequence[str]) -> tuple[Flags, list[str]]:
    """Return whether each test is listed by its id, group or file, and the entries that name no known test."""
    groups = [split_id(test_id)[0].partition(TITLE_SEPARATOR)[0] for test_id in ids]
    known = {*ids, *groups, *files}
    names = {entry: {entry} if entry in known else _other_spellings(entry) & known for entry in listed}
    wanted = set().union(*names.values()) - {""}
    is_listed = np.fromiter((not wanted.isdisjoint(each) for each in zip(ids, groups, files, strict=True)), bool)
    return is_listed, [entry for entry, found in names.items() if not found]


def _other_spellings(entry: str) -> set[str]:
    spellings = {normalise(entry), bazel_id(entry), plain_path(entry)}
    if entry.endswith(".py"):
        spellings.add(plain_path(entry).removesuffix(".py").replace("/", "."))
    return spellings | {pytest_test_id(entry)} if ".py::" in entry else spellings


@dataclass(frozen=True)
class Request:
    budget: Budget
    day: date
    max_skip_days: float
    paths: Sequence[str] = ()
    variant: str | None = None
    candidates: Sequence[str] | None = None


class _KnownTests:
    """An instance holds the known tests of the requested variant, and says which of them are candidates."""

    def __init__(self, state: State | None, request: Request) -> None:
        columns: list[list[str]] = [state.names[name].to_pylist() if state else [] for name in Skip._fields]
        self.variants = sorted(set(columns[1]))
        wanted = _variants_meant(request.variant, self.variants)
        self.rows = np.flatnonzero([variant in wanted for variant in columns[1]])
        if len(self.rows) < len(columns[1]):
            columns = [list(map(column.__getitem__, self.rows.tolist())) for column in columns]
        self.tests = list(map(Skip._make, zip(*columns, strict=True)))
        self.is_candidate, unseen = np.ones(len(self.rows), bool), list[str]()
        if request.candidates is not None:
            self.is_candidate, unseen = _match_candidates(request.candidates, columns[0], columns[3])
        self.unseen = [Pick(name, request.variant or "", "", "", _NEVER_SEEN) for name in unseen]

    def at(self, indices: Ints) -> list[Skip]:
        return list(map(self.tests.__getitem__, indices.tolist()))


def _variants_meant(asked: str | None, known: Sequence[str]) -> set[str]:
    """Return the variants that a request means: the requested one and any under it, or else its parent.

    Reports append their own variant to the run's, but older tables may know only the run's.
    """
    if asked is None:
        return set(known)
    return {variant for variant in known if f"{variant}/".startswith(f"{asked}/")} or {
        asked.rpartition("/")[0] or asked
    }


def run_everything(state: State | None, request: Request, why: str) -> Selection:
    known = _KnownTests(state, request)
    indices = np.flatnonzero(known.is_candidate)
    durations = state.learned.knowledge.memory.duration_s[state.learned.current[known.rows[indices]]] if state else ()
    picks = [
        Pick(*test, "everything runs", None, _seconds(duration))
        for test, duration in zip(known.at(indices), durations, strict=True)
    ]
    return Selection([*known.unseen, *picks], runs_everything=True, notices=[f"Run everything: {why}"])


def choose(state: State, request: Request, reached: Reached | None = None) -> Selection:
    """Pick the tests to run within the budget. `reached` has one entry for each row of `state.names`."""
    known, learned = _KnownTests(state, request), state.learned
    if not known.tests:
        others = f" of the variant {request.variant!r}, only of {', '.join(map(repr, known.variants[:10]))}"
        return run_everything(state, request, f"the tables have no recent test{others if known.variants else ''}.")
    # A test that its runner only ever skips costs nothing, so it stays outside the budget.
    is_idle = known.is_candidate & np.isin(known.rows, learned.idle)
    ranked = np.flatnonzero(known.is_candidate & ~is_idle)
    tests = learned.current[known.rows[ranked]]
    durations = learned.knowledge.memory.duration_s[tests]
    if request.budget.seconds is not None and len(tests) and np.isnan(durations).all():
        raise ConfigError("These tests have no recorded durations, so give --budget as a share, such as 25%.")

    paths = sorted(set(map(plain_path, request.paths)) - {""})
    is_new = learned.knowledge.memory.last_commit[tests] < 0
    candidates = known.at(ranked)
    is_edited = edited(paths, [test.test_id for test in candidates], [test.file for test in candidates])
    reached, change = reached and reached.only(known.rows[ranked]), state.next_change(request.day, paths)
    ranking = rank(learned.knowledge, change, tests, is_new | is_edited, request.max_skip_days, reached)
    is_picked = ranking.within(request.budget)
    picked = ranking.order[is_picked[ranking.order]]
    picks = [
        Pick(*test, reason, p_transition, _seconds(duration))
        for test, reason, p_transition, duration in zip(
            known.at(ranked[picked]),
            _reasons(ranking, paths, is_edited, reached)[picked].tolist(),
            ranking.p_transition[picked].round(9).tolist(),
            durations[picked].tolist(),
            strict=True,
        )
    ]
    is_skipped = ~is_idle
    is_skipped[ranked[picked]] = False
    notices = _budget_notices(ranking, is_picked, request.budget, is_timed=not np.isnan(durations).all())
    notices += _reach_notices(reached) if reached else []
    if request.candidates is not None and not request.candidates:
        notices.append(_NO_CANDIDATES)
    return Selection(
        [*known.unseen, *picks, *(Pick(*test, _IDLE) for test in known.at(np.flatnonzero(is_idle)))],
        known.at(np.flatnonzero(is_skipped)),
        notices=notices,
    )


def _seconds(duration: float) -> float | None:
    return None if math.isnan(duration) else round(float(duration), 6)


def _reach_notices(reached: Reached) -> Iterator[str]:
    if unknown := reached.unknown_paths:
        more = f" or {len(unknown) - 1:,} more changed files" * (len(unknown) > 1)
        yield f"No test is known to use {unknown[0]}{more}, so any may. See the setting select_nothing_paths."
    if unrecorded := int(np.sum(reached.link == Link.UNRECORDED)):
        yield f"{counted(unrecorded, 'test')} had no recent record of dependencies, and counted as reached."
    if outdated := int(np.sum(reached.link == Link.OUTDATED)):
        yield f"{counted(outdated, 'test')} ran code that has changed since the record, and counted as reached."


def _budget_notices(ranking: Ranking, is_picked: Flags, budget: Budget, *, is_timed: bool) -> list[str]:
    notices = [f"Picked {np.count_nonzero(is_picked):,} of {counted(len(is_picked), 'test')}."]
    if is_timed:
        spent, whole = ranking.cost[is_picked].sum(), ranking.cost.sum()
        notices[0] += f" They should take {spent:,.1f} s of {whole:,.1f} s ({spent / whole:.1%})."
    if (over := ranking.cost[is_picked].sum() - allowance(budget, ranking.cost)) > 0:
        amount = f"{over:,.1f} s" if is_timed else counted(math.ceil(over), "test")
        must_run = counted(int(ranking.must_run.sum()), "new or edited test")
        notices.append(f"This is {amount} over the budget, because {must_run} must run.")
    if overdue := int(np.sum((ranking.waited > 1) & ~is_picked)):
        notices.append(f"The budget has no room for {counted(overdue, 'overdue test')}. Run all tests now and then.")
    return notices


def _reasons(ranking: Ranking, paths: Sequence[str], is_edited: Flags, reached: Reached | None) -> NDArray[Any]:
    """Return each test's reason for being picked. Where several reasons apply, the one assigned last wins."""
    risk, texts = ranking.risk, np.full(len(ranking.cost), "no particular risk, and fits in the budget", object)
    texts[risk.of_relatives > _LEAST_BREAKS] = "tests beside it have failed"
    texts[risk.own > _LEAST_BREAKS] = "has failed before"
    texts[ranking.waited > 1] = "overdue: skipped for longer than max_skip_days"
    texts[risk.is_failing] = "failed at its last run, and may have been fixed since"
    texts[risk.after_same_files > np.maximum(risk.own, _LEAST_BREAKS)] = "failed after changes to the same files"
    is_near = risk.nearness > _LEAST_NEARNESS
    texts[is_near] = "near the changed file " + np.array(paths, object)[risk.nearest_path[is_near]]
    for link, text in _REASON_BY_LINK.items():
        if reached and len(rows := np.flatnonzero(reached.link == link)):
            texts[rows] = text + np.array(reached.paths, object)[reached.path[rows]] * (link >= Link.IMPORT)
    texts[ranking.must_run] = "new: no recent verdict on the main line"
    texts[is_edited] = "its file is edited"
    return texts
