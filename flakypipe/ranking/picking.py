"""Order the tests, and take the best that a budget pays for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flakypipe.core.arrow import Flags, Floats, Ints
from flakypipe.core.edits import Edits
from flakypipe.ranking.arrays import count_earlier
from flakypipe.ranking.budget import Budget
from flakypipe.ranking.commit_log import DAY_S, ChangeTraits
from flakypipe.ranking.reach import Link, Reached
from flakypipe.ranking.risk import Knowledge, Risk, risk_of

# Even a test reported as instant takes a moment to start.
_LEAST_COST_S = 0.001
_SHARE_FOR_OVERDUE = 0.1
# The n-th pick of one case, or of tests that last failed together, has its worth divided by n to this power.
_POWER_OF_CASE, _POWER_OF_FAILING_TOGETHER = 2, 0.5


@dataclass(frozen=True)
class Ranking:
    """A ranking scores the candidate tests. Each array has one value for each candidate."""

    risk: Risk
    p_break: Floats
    cost: Floats
    # `worth` is the chance, per second, of showing a break that no better candidate shows.
    worth: Floats
    # The tests flagged in `must_run` run whatever the budget.
    must_run: Flags
    # `waited` is how long the test has been skipped, as a share of `max_skip_days`.
    waited: Floats
    # `shuffled` lists the candidates in a random order, which breaks every tie.
    shuffled: Ints
    # `link` is each test's `Link` to the change, or None if no dependencies are recorded.
    link: Ints | None

    @property
    def p_failure(self) -> Floats:
        return 1 - self.risk.p_passing * (1 - self.p_break)

    @property
    def p_transition(self) -> Floats:
        return np.where(self.risk.is_failing, 1 - self.p_failure, self.p_failure)

    @property
    def order(self) -> Ints:
        """Return the candidates in order, the likeliest to fail first."""
        return highest_first(self.p_failure, self.shuffled)

    def within(self, budget: Budget) -> Flags:
        """Flag the tests to run: those that must, then some overdue ones, then those of most worth."""
        if budget.is_affected and self.link is not None:
            return np.asarray(self.must_run | (self.waited > 1) | (self.link != Link.NONE))
        taken = self.must_run | self._overdue(allowance(budget, self.cost) - self.cost[self.must_run].sum())
        return spend(budget, self.cost, taken, highest_first(self.worth, self.shuffled))

    def _overdue(self, left: float) -> Flags:
        """Spend a share of `left` on overdue tests. One that costs n times that share waits n times as long."""
        queue = highest_first(self.waited, self.shuffled[((self.waited > 1) & ~self.must_run)[self.shuffled]])
        share = _SHARE_FOR_OVERDUE * left
        queue = queue[self.cost[queue] <= np.minimum(share * self.waited[queue], left)]
        return _fill(queue, self.cost, self.cost[queue[:1]].max(initial=share))


def rank(
    knowledge: Knowledge,
    change: ChangeTraits,
    tests: Ints,
    must_run: Flags,
    max_skip_days: float,
    reached: Reached | None = None,
) -> Ranking:
    memory, risk = knowledge.memory, risk_of(knowledge, change, tests)
    cost, ties = costs(memory.duration_s[tests]), shuffled(len(tests), change)
    breaks = _given_reach(risk.breaks_per_run, reached, cost) if reached else risk.breaks_per_run
    worth = breaks * risk.p_passing / cost
    # Reach has already discounted repeats of a case that runs changed code. Such tests get -1, which means no group.
    case = np.where(reached.link >= Link.FILE if reached else False, -1, knowledge.places.case_of_test[tests])
    failed_at = np.append(memory.failures.commit, -1)[memory.last_failure[tests]]
    for group, power in ((case, _POWER_OF_CASE), (failed_at, _POWER_OF_FAILING_TOGETHER)):
        order = highest_first(np.where(must_run, np.inf, worth), ties[group[ties] >= 0])
        worth[order] /= (1 + count_earlier(group[order])) ** power
    end_of_day = (change.time // DAY_S + 1) * DAY_S
    last_ran = np.append(knowledge.log.time, end_of_day)[memory.last_commit[tests]]
    waited = (end_of_day - last_ran) / (max_skip_days * DAY_S)
    return Ranking(risk, -np.expm1(-breaks), cost, worth, must_run, waited, ties, reached.link if reached else None)


def _given_reach(breaks: Floats, reached: Reached, cost: Floats) -> Floats:
    """Reweight the expected breaks. History says how many tests will break, and reach says which tests can."""
    weighed = breaks * reached.odds
    if (is_running := reached.link >= Link.FILE).any():
        # A longer test exercises the changed code more, though not in proportion.
        weighed[is_running] *= np.sqrt(cost[is_running] / cost[is_running].mean())
    if (reached.link >= Link.IMPORT).any():
        weighed *= breaks.sum() / weighed.sum()
    return weighed


def edited(paths: Sequence[str], ids: Sequence[str], files: Sequence[str]) -> Flags:
    """Flag each edited test on one variant, where it must run. Its other variants compete, so that the budget holds."""
    is_edited, edits, seen = np.zeros(len(ids), bool), Edits(paths), set[str]()
    for at, (test_id, file) in enumerate(zip(ids, files, strict=True) if paths else ()):
        if test_id not in seen and edits.editing_path(test_id, file):
            is_edited[at] = True
            seen.add(test_id)
    return is_edited


def shuffled(size: int, change: ChangeTraits) -> Ints:
    """Return a random order for ties. Order by id would favour a few whole suites, whose tests mostly fail together."""
    return np.random.default_rng(change.known_commits).permutation(size)


def costs(durations: Floats) -> Floats:
    """Return each test's cost. A test with no duration costs the mean of the others, or 1 if none has a duration."""
    is_known = ~np.isnan(durations)
    usual = durations[is_known].mean() if is_known.any() else 1
    return np.maximum(np.where(is_known, durations, usual), _LEAST_COST_S)


def allowance(budget: Budget, cost: Floats) -> float:
    """Return the cost allowed, plus a margin for rounding errors in sums, so that 100% pays for every test."""
    return (budget.share * float(cost.sum()) if budget.seconds is None else budget.seconds) * (1 + 1e-9)


def spend(budget: Budget, cost: Floats, taken: Flags, best_first: Ints) -> Flags:
    """Add to the tests already taken, as far as the budget goes."""
    return taken | _fill(best_first[~taken[best_first]], cost, allowance(budget, cost) - cost[taken].sum())


def _fill(waiting: Ints, cost: Floats, left: float) -> Flags:
    """Take tests in the given order, skipping any that no longer fits."""
    is_picked = np.zeros(len(cost), bool)
    while len(waiting := waiting[cost[waiting] <= left]):
        spent = np.cumsum(cost[waiting])
        taken = int(spent.searchsorted(left, "right"))
        is_picked[waiting[:taken]] = True
        left, waiting = left - spent[taken - 1], waiting[taken:]
    return is_picked


def highest_first(values: Floats, among: Ints) -> Ints:
    return among[np.argsort(-values[among], kind="stable")]
