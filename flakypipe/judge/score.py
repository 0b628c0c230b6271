"""Weigh all explanations of a window's episodes against each other, on the tree of its cohorts.

An event happens to one cohort and hits each test below it with some chance, its reach. A state is a shape of event
with a reach. Evidence for each state is passed up the tree as log odds against "no event", and beliefs come back down.
Several causes can give an event one shape, and they share its belief by their chances.
"""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import TINY, Array, normalised, sum_by
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.outages import HitVariants
from flakypipe.judge.priors import ReachPriors

# These are the causes of an event. A passing break is one that is gone by the next run with no fix.
BREAK, PASSING_BREAK, OUTAGE, SHARED_FLAKE = CAUSES = range(4)

# These are the shapes. A steady event fails every attempt, in one group, and an intermittent one may let a retry pass.
# A scattered event hits the tests of some variants at random. A wide one picks suites, and is a steady event in each.
EVERYWHERE, ON_VARIANTS, INTERMITTENT, SCATTERED, WIDE = (
    slice(0, 5),
    slice(5, 8),
    slice(8, 11),
    slice(11, 15),
    slice(15, 19),
)
STEADY, LOCAL, _ON_FAILING_VARIANTS, _HITS_TESTS = slice(0, 8), slice(0, 11), slice(5, 11), slice(0, 15)
_SUITES = 1


@dataclass(frozen=True)
class Chances:
    """Chances say how well each explanation predicts what happened."""

    # Each episode has a chance as an own flake, and a likelihood of its retries and message under each shape.
    own: Array
    if_steady: Array
    if_intermittent: Array
    if_scattered: Array
    # `local` has, for each level, the chance that an event begins there and shows, by cause, cohort and local state.
    local: list[Array]
    # These are the chances of an event at the root, by cause and window.
    scattered: Array
    wide: Array


@dataclass(frozen=True)
class Beliefs:
    # `own` is the probability of an own flake, by episode. `caused` is that of an event, by cause and episode.
    own: Array
    caused: Array
    # `local` is laid out as in `Chances`. `root` is by cause and window, for scattered and wide events together.
    local: list[Array]
    root: Array


def weigh(levels: list[Cohorts], hit_variants: HitVariants, chances: Chances, priors: ReachPriors) -> Beliefs:
    *lower, root = levels
    explained = np.array(priors.explained)
    local_reach = np.array([*priors.everywhere, *priors.on_failing_variants, *priors.on_failing_variants])
    scattered_reach = np.outer(hit_variants.share, explained)
    wide_reach, quiet_suites = _wide_reach(levels, explained)

    reach = np.hstack(
        [np.tile(local_reach, (len(chances.own), 1)), scattered_reach[root.of_episode] * hit_variants.is_hit[:, None]]
    )
    by_shape = (
        np.column_stack([chances.if_steady, chances.if_intermittent, chances.if_scattered]) / chances.own[:, None]
    )
    hit = reach * np.repeat(by_shape, [shape.stop - shape.start for shape in (STEADY, INTERMITTENT, SCATTERED)], axis=1)
    odds = hit + 1 - reach
    log_odds_up = np.pad(np.log(odds), ((0, 0), (0, len(explained))))

    upward, passes_below = [], np.zeros((len(odds), len(local_reach)))
    for level, (cohorts, by_cause) in enumerate(zip(lower, chances.local, strict=True)):
        local, evidence = by_cause.sum(axis=0) + TINY, sum_by(cohorts.of_child, log_odds_up, len(cohorts))
        passes = np.repeat(cohorts.passes_meanwhile[:, None], len(local_reach), axis=1)
        passes[:, _ON_FAILING_VARIANTS] = cohorts.passes_on_variants[:, None]
        own_passes = np.maximum(passes - sum_by(cohorts.of_child, passes_below, len(cohorts)), 0)
        evidence[:, LOCAL] += own_passes * np.log1p(-local_reach)
        passes_below = passes
        shown = _given_a_hit(evidence[:, LOCAL], (cohorts.episodes[:, None] + passes) * np.log1p(-local_reach))
        event, which = _log_sum(shown + np.log(local))
        without = np.logaddexp(0, event)[:, None]
        log_odds_up = np.logaddexp(evidence, event[:, None])
        found = _LevelPass(np.exp(evidence - log_odds_up), np.exp(-without[:, 0]), which * (by_cause / local))
        if level == _SUITES:
            broken, found.wide_reach = _log_sum(shown[:, STEADY] + np.log(normalised(local[:, STEADY])))
            picked = broken[:, None] + np.log(wide_reach[cohorts.window])
            log_odds_up[:, WIDE] = np.logaddexp(picked, without + np.log1p(-wide_reach[cohorts.window]))
            found.picked = np.exp(picked - log_odds_up[:, WIDE])
        log_odds_up -= without
        upward.append(found)

    evidence = sum_by(root.of_child, log_odds_up, len(root))
    evidence[:, SCATTERED] += hit_variants.passes[:, None] * np.log1p(-scattered_reach)
    evidence[:, WIDE] += quiet_suites[:, None] * np.log1p(-wide_reach)
    has_unrelated = np.outer(np.bincount(lower[_SUITES].window), explained) >= priors.fewest_unrelated
    is_most = (scattered_reach > 0.5) & (root.cases >= priors.fewest_in_one_suite)[:, None]
    possible = normalised(has_unrelated | is_most)
    prior = np.zeros((len(CAUSES), *evidence.shape))
    prior[..., SCATTERED], prior[..., WIDE] = (
        chances.scattered[..., None] * possible,
        chances.wide[..., None] * possible,
    )
    with np.errstate(divide="ignore"):
        _, belief = _log_sum(np.column_stack([evidence + np.log(prior.sum(axis=0)), np.zeros(len(root))]))
    state, no_event = belief[:, :-1] * (prior / prior.sum(axis=0).clip(TINY)), belief[:, -1]

    root_events, local_events = state.sum(axis=2), []
    for parents, found in zip(levels[:0:-1], upward[::-1], strict=True):
        state, no_event, events = found.down(state[:, parents.of_child], no_event[parents.of_child])
        local_events.append(events)
    case = lower[0].of_child
    caused = np.stack([np.einsum("es,es->e", of_cause[case, _HITS_TESTS], hit / odds) for of_cause in state])
    own = no_event[case] + np.einsum("es,es->e", state.sum(axis=0)[case, _HITS_TESTS], (1 - reach) / odds)
    return Beliefs(own, caused, local_events[::-1], root_events)


@dataclass
class _LevelPass:
    """An instance keeps what the upward pass found at one level of the tree, for use in the downward pass."""

    # These are the chances that a cohort takes its parent's state, and that it has no event if its parent has none.
    inherits: Array
    stays_without_event: Array
    # `which` is the belief in each cause and state of the cohort's own event, if it has one.
    which: Array
    # Only suites have these: the chance that a wide event picked the suite, and the belief in each reach if it did.
    picked: Array | None = None
    wide_reach: Array | None = None

    def down(self, state: Array, no_event: Array) -> tuple[Array, Array, Array]:
        picked = np.zeros(state.shape[:2])
        if self.picked is not None:
            picked = (state[..., WIDE] * self.picked).sum(axis=2)
            no_event = no_event + (state[..., WIDE].sum(axis=0) * (1 - self.picked)).sum(axis=1)
            state[..., WIDE] = 0
        has_event = no_event * (1 - self.stays_without_event) + (state.sum(axis=0) * (1 - self.inherits)).sum(axis=1)
        events = has_event[:, None] * self.which
        state *= self.inherits
        state[..., LOCAL] += events
        if self.wide_reach is not None:
            state[..., STEADY] += picked[..., None] * self.wide_reach
        return state, no_event * self.stays_without_event, events


def _wide_reach(levels: list[Cohorts], explained: Array) -> tuple[Array, Array]:
    """Return, by window, the shares of suites that a wide event may have picked, and how many suites did not fail."""
    suites, root = levels[_SUITES], levels[-1]
    failing_suites = np.bincount(suites.window)
    # Large suites fail more often, and the harmonic mean corrects for that.
    tests_per_suite = 1 / np.mean(1 / (suites.episodes + suites.passes))
    quiet_suites = np.maximum(root.passes - sum_by(suites.window, suites.passes, len(root)), 0) / tests_per_suite
    return np.outer(failing_suites / (failing_suites + quiet_suites), explained), quiet_suites


def _given_a_hit(evidence: Array, log_of_no_hit: Array) -> Array:
    """Condition the log odds on the event hitting at least one test, since an event that hits none is no event."""
    shown = np.expm1(np.minimum(log_of_no_hit - evidence, -TINY)) / np.expm1(log_of_no_hit)
    return np.asarray(evidence + np.log(shown))


def _log_sum(logs: Array) -> tuple[Array, Array]:
    """Return the log of each row's sum, and each term's share of that sum. The terms are given as logs."""
    largest = logs.max(axis=1, keepdims=True)
    terms = np.exp(logs - largest)
    total = terms.sum(axis=1, keepdims=True)
    return (largest + np.log(total))[:, 0], terms / total
