"""Learn the model from the history it judges, by expectation and maximisation. No labels are needed."""

from dataclasses import dataclass, replace

import numpy as np

from flakypipe.history.arrays import Array, pair
from flakypipe.pipeline.judge.breaks import Breaks, Clues, TimeToFix
from flakypipe.pipeline.judge.changes import Changes
from flakypipe.pipeline.judge.cohorts import Cohorts, gather_cohorts
from flakypipe.pipeline.judge.culprits import BreakRates
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.events import BREAK, OUTAGE, PASSING_BREAK, SHARED_FLAKE, Beliefs, Chances, weigh
from flakypipe.pipeline.judge.hierarchy import Hierarchy, Touches
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.messages import MessageChances, Messages
from flakypipe.pipeline.judge.onsets import LocalOnsets, WideOnsets
from flakypipe.pipeline.judge.outages import Strikes, find_strikes
from flakypipe.pipeline.judge.own_flakes import OwnFlakes, chance_of_retries
from flakypipe.pipeline.judge.priors import Priors
from flakypipe.pipeline.judge.windows import assign_windows


@dataclass(frozen=True)
class Fit:
    levels: list[Cohorts]
    strikes: Strikes
    messages: MessageChances
    # By episode: the probability of each explanation, and the part of `broken` that is a test failing most of the time.
    broken: Array
    passing_break: Array
    own_flake: Array
    shared_flake: Array
    outage: Array
    mostly_failing: Array
    rates: BreakRates


def fit(history: History, episodes: Episodes, hierarchy: Hierarchy, changes: Changes, priors: Priors) -> Fit:
    levels = gather_cohorts(history, episodes, hierarchy, assign_windows(episodes, hierarchy, priors.reach))
    cases, _, packages, root = levels
    strikes = find_strikes(history, episodes, root, priors.outages)
    own, messages = OwnFlakes(history, episodes, cases, priors.own), Messages(episodes, cases, priors.messages)
    time_to_fix, undone = TimeToFix(priors.breaks), changes.undone(root.passed, root.first, root.last, root.fixed)

    def parts(
        cohorts: Cohorts, touches: tuple[Touches, ...]
    ) -> tuple[History, Cohorts, Breaks, Array, Strikes, Priors]:
        breaks = Breaks(history, cohorts, Clues(changes, touches, *undone), time_to_fix, priors.breaks)
        return history, cohorts, breaks, messages.symptoms(cohorts), strikes, priors

    # A package answers only to its own name, and the root to none.
    local = [
        LocalOnsets(*parts(cohorts, hierarchy.touches[-1:] if cohorts is packages else hierarchy.touches))
        for cohorts in levels[:-1]
    ]
    wide = WideOnsets(*parts(root, ()))

    # An outage's tests are retried together, so those that went the same way are one observation.
    _, course, alike = np.unique(
        pair(root.of_episode, 2 * episodes.repeats + episodes.is_flaky), return_inverse=True, return_counts=True
    )
    retries_in_outage = chance_of_retries(episodes, priors.outages.retry_fails) ** (1 / alike[course])

    def believe(said: MessageChances) -> Beliefs:
        scattered, picking_suites = wide.chances()
        chances = Chances(
            own=own.chance,
            if_steady=said.if_broken * ~episodes.is_flaky,
            if_fitful=said.if_shared_flake * chance_of_retries(episodes, own.retry_fails),
            if_scattered=said.if_outage * retries_in_outage,
            local=[onsets.chances() for onsets in local],
            scattered=scattered,
            wide=picking_suites,
        )
        return _with_certainties(weigh(levels, strikes, chances, priors.reach), episodes)

    # At first, what is brief and alone in its window with its message is taken for a flake.
    sharers = messages.chances(np.zeros(len(episodes)), np.zeros(len(episodes))).sharers
    guess = np.where(episodes.is_flaky, 1, episodes.length**-2.0) / (1 + sharers)
    beliefs = believe(said := messages.chances(guess, guess))
    for _ in range(priors.rounds):
        own.learn(beliefs.own, beliefs.caused.sum(axis=0))
        durations = [onsets.learn(events) for onsets, events in zip(local, beliefs.local, strict=True)]
        time_to_fix.learn(np.sum([*durations, wide.learn(beliefs.root)], axis=0))
        beliefs = believe(said := messages.chances(beliefs.own, beliefs.own + beliefs.caused[SHARED_FLAKE]))

    mostly_failing = beliefs.own * own.share_mostly_failing() * ~episodes.is_flaky
    per_touch = local[0].breaks.per_touch + local[1].breaks.per_touch
    per_touch[-1:] += local[2].breaks.per_touch
    return Fit(
        levels=levels,
        strikes=strikes,
        messages=said,
        broken=(beliefs.caused[BREAK] + mostly_failing).clip(0, 1),
        passing_break=beliefs.caused[PASSING_BREAK],
        own_flake=beliefs.own - mostly_failing,
        shared_flake=beliefs.caused[SHARED_FLAKE],
        outage=beliefs.caused[OUTAGE],
        mostly_failing=mostly_failing,
        rates=BreakRates(sum(onsets.breaks.per_commit for onsets in local), per_touch),
    )


def _with_certainties(beliefs: Beliefs, episodes: Episodes) -> Beliefs:
    """What a person has marked is so, and a break under which a retry passed was a passing one."""
    caused = beliefs.caused.copy()
    caused[PASSING_BREAK] += caused[BREAK] * episodes.is_flaky
    caused[BREAK] *= ~episodes.is_flaky
    is_blamed = episodes.marked_culprit >= 0
    is_marked = is_blamed | episodes.is_marked_outage
    caused[:, is_marked] = 0
    caused[np.where(is_blamed, BREAK, OUTAGE)[is_marked], is_marked] = 1
    return replace(beliefs, own=beliefs.own * ~is_marked, caused=caused)
