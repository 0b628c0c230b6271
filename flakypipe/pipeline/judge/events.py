"""Weigh all explanations of a window's episodes against each other, exactly, on the tree of its cohorts.

An event happens to one cohort and hits each test below it with some chance, its reach. A state is a kind of event
with a reach. Evidence for each state is passed up the tree as log odds against "no event", and beliefs come back down.
"""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import TINY, Array, normalised, sum_by
from flakypipe.pipeline.judge.cohorts import Cohorts

BREAK_REACH = np.array([0.02, 0.08, 0.25, 0.55, 0.95])
# These two kinds reach only into the variants on which something failed.
VARIANT_BREAK_REACH = np.array([0.3, 0.95])
FLAKE_REACH = np.array([0.3, 0.7, 0.98])
# An outage or a wide break accounts for this share of what failed in its window.
_EXPLAINED = np.array([0.15, 0.4, 0.7, 0.98])
_LOCAL_REACH = np.concatenate([BREAK_REACH, VARIANT_BREAK_REACH, FLAKE_REACH])
# Fewer unrelated suites than this are a coincidence.
_FEWEST_STRANGERS = 4

BREAK, FLAKE, OUTAGE, WIDE = slice(0, 7), slice(7, 10), slice(10, 14), slice(14, 18)
LOCAL, _ON_SOME_VARIANTS, _HITS_TESTS = slice(0, 10), slice(5, 10), slice(0, 14)
_SUITES = 1


@dataclass(frozen=True)
class Chances:
    """What the explanations would have predicted."""

    # By episode: that it is an own flake, and that its retries went as they did under each other cause.
    own: Array
    if_broken: Array
    if_shared_flake: Array
    if_outage: Array
    # By level, cohort and local state: that an event begins there and shows.
    local: list[Array]
    # By run, and by window.
    outage: float
    wide_break: Array


@dataclass(frozen=True)
class Beliefs:
    # By episode.
    own: Array
    broken: Array
    shared_flake: Array
    outage: Array
    # By level, cohort and local state.
    local: list[Array]
    # By window.
    window_outage: Array
    wide_break: Array


def weigh(levels: list[Cohorts], chances: Chances) -> Beliefs:
    *lower, root = levels
    outage_reach, wide_reach, quiet_suites = _wide_reaches(levels)

    def reach(window: Array) -> Array:
        return np.hstack([np.broadcast_to(_LOCAL_REACH, (len(window), len(_LOCAL_REACH))), outage_reach[window]])

    episode_reach = reach(root.of_episode)
    hit = (
        episode_reach * _by_state(chances.if_broken, chances.if_shared_flake, chances.if_outage) / chances.own[:, None]
    )
    odds = hit + 1 - episode_reach
    message = np.pad(np.log(odds), ((0, 0), (0, len(_EXPLAINED))))

    steps, passes_below = [], np.zeros_like(odds)
    for level, (cohorts, local) in enumerate(zip(lower, chances.local, strict=True)):
        evidence = sum_by(cohorts.of_child, message, len(cohorts))
        passes = _by_state(cohorts.passes_meanwhile, cohorts.passes, cohorts.passes)
        passes[:, _ON_SOME_VARIANTS] = cohorts.passes_on_variants[:, None]
        own_passes = np.maximum(passes - sum_by(cohorts.of_child, passes_below, len(cohorts)), 0)
        evidence[:, _HITS_TESTS] += own_passes * np.log1p(-reach(cohorts.window))
        passes_below = passes
        shown = _given_a_hit(evidence[:, LOCAL], cohorts.episodes[:, None] + passes[:, LOCAL])
        event, which = _log_sum(shown + np.log(local + TINY))
        without = np.logaddexp(0, event)[:, None]
        message = np.logaddexp(evidence, event[:, None])
        inherits = np.exp(evidence - message)
        step = _Step(inherits, np.exp(-without[:, 0]), which)
        if level == _SUITES:
            # A wide break picks suites, and then breaks each as a break of its own would.
            reach_shares = normalised(local[:, BREAK] + TINY)
            broken, step.wide_reach = _log_sum(shown[:, BREAK] + np.log(reach_shares))
            picked = broken[:, None] + np.log(wide_reach[cohorts.window])
            spared = np.log1p(-wide_reach[cohorts.window])
            message[:, WIDE] = np.logaddexp(picked, without + spared)
            step.picked = np.exp(picked - message[:, WIDE])
        message -= without
        steps.append(step)

    evidence = sum_by(root.of_child, message, len(root))
    evidence[:, OUTAGE] += np.maximum(root.passes - np.bincount(root.of_child, lower[-1].passes), 0)[
        :, None
    ] * np.log1p(-outage_reach)
    evidence[:, WIDE] += quiet_suites[:, None] * np.log1p(-wide_reach)
    possible = np.outer(np.bincount(lower[_SUITES].window), _EXPLAINED) >= _FEWEST_STRANGERS
    prior = np.zeros_like(evidence)
    prior[:, OUTAGE] = chances.outage * normalised(possible)
    prior[:, WIDE] = chances.wide_break[:, None] * normalised(possible)
    with np.errstate(divide="ignore"):
        _, belief = _log_sum(np.column_stack([evidence + np.log(prior), np.zeros(len(root))]))
    state, calm = belief[:, :-1], belief[:, -1]

    local_events = []
    for parents, step in zip(levels[:0:-1], steps[::-1], strict=True):
        state, calm, events = step.down(state[parents.of_child], calm[parents.of_child])
        local_events.append(events)
    calm = (calm + state[:, WIDE].sum(axis=1))[lower[0].of_child]
    state = state[lower[0].of_child, _HITS_TESTS] / odds
    own = calm + (state * (1 - episode_reach)).sum(axis=1)
    broken, shared_flake, outage = ((state[:, kind] * hit[:, kind]).sum(axis=1) for kind in (BREAK, FLAKE, OUTAGE))
    return Beliefs(
        own,
        broken,
        shared_flake,
        outage,
        local_events[::-1],
        belief[:, OUTAGE].sum(axis=1),
        belief[:, WIDE].sum(axis=1),
    )


@dataclass
class _Step:
    """What the way up found out about one level, kept for the way down."""

    # That a cohort takes its parent's state, and that it stays calm under a calm parent.
    inherits: Array
    stays_calm: Array
    # The state of an event of its own, if it has one.
    which: Array
    # For suites under a wide break: that it was picked, and with what reach.
    picked: Array | None = None
    wide_reach: Array | None = None

    def down(self, state: Array, calm: Array) -> tuple[Array, Array, Array]:
        picked = np.zeros(len(calm))
        if self.picked is not None:
            picked = (state[:, WIDE] * self.picked).sum(axis=1)
            calm = calm + (state[:, WIDE] * (1 - self.picked)).sum(axis=1)
            state[:, WIDE] = 0
        has_event = calm * (1 - self.stays_calm) + (state * (1 - self.inherits)).sum(axis=1)
        events = has_event[:, None] * self.which
        state *= self.inherits
        state[:, LOCAL] += events
        if self.wide_reach is not None:
            state[:, BREAK] += picked[:, None] * self.wide_reach
        return state, calm * self.stays_calm, events


def _wide_reaches(levels: list[Cohorts]) -> tuple[Array, Array, Array]:
    """By window: the shares of tests that an outage may have hit and of suites that a break may have; quiet suites."""
    suites, root = levels[_SUITES], levels[-1]
    failing_suites = np.bincount(suites.window)
    # Large suites fail more often, which the harmonic mean undoes.
    tests_per_suite = 1 / np.mean(1 / (suites.episodes + suites.passes))
    quiet_suites = np.maximum(root.passes - sum_by(suites.window, suites.passes, len(root)), 0) / tests_per_suite
    return (
        np.outer(root.episodes / (root.episodes + root.passes), _EXPLAINED),
        np.outer(failing_suites / (failing_suites + quiet_suites), _EXPLAINED),
        quiet_suites,
    )


def _by_state(breaks: Array, flakes: Array, outages: Array) -> Array:
    states = [kind.stop - kind.start for kind in (BREAK, FLAKE, OUTAGE)]
    return np.repeat(np.column_stack([breaks, flakes, outages]), states, axis=1)


def _given_a_hit(evidence: Array, tests: Array) -> Array:
    """An event that hits no test is no event."""
    misses = tests * np.log1p(-_LOCAL_REACH)
    return np.asarray(evidence + np.log(np.expm1(np.minimum(misses - evidence, -TINY)) / np.expm1(misses)))


def _log_sum(logs: Array) -> tuple[Array, Array]:
    """The log of each row's sum, and each term's share of it."""
    largest = logs.max(axis=1, keepdims=True)
    terms = np.exp(logs - largest)
    total = terms.sum(axis=1, keepdims=True)
    return (largest + np.log(total))[:, 0], terms / total
