"""Learn the model from the history it judges, by expectation and maximisation. No labels are needed."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from flakypipe.history.arrays import Array
from flakypipe.judge.blame import BreakRates
from flakypipe.judge.breaks import Breaks, Clues, TimeToFix
from flakypipe.judge.changes import Changes
from flakypipe.judge.cohorts import Cohorts, assign_windows, gather_cohorts
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.events import LocalEvents, WideEvents
from flakypipe.judge.evidence import Evidence
from flakypipe.judge.evidence.messages import Messages, others_with_its_message, symptom_shares
from flakypipe.judge.evidence.order import Order
from flakypipe.judge.evidence.retries import Retries
from flakypipe.judge.flakes import OwnFlakes, is_too_long_for_a_flake
from flakypipe.judge.hierarchy import Hierarchy, Touches
from flakypipe.judge.history import History
from flakypipe.judge.outages import HitVariants, find_hit_variants, within_dead_runs
from flakypipe.judge.priors import Priors
from flakypipe.judge.score import BREAK, OUTAGE, PASSING_BREAK, SHARED_FLAKE, Beliefs, Chances, weigh

EVIDENCE: tuple[type[Evidence], ...] = (Messages, Retries, Order)


@dataclass(frozen=True)
class Fit:
    levels: list[Cohorts]
    hit_variants: HitVariants
    evidence: list[Evidence]
    # Each episode has a probability for each explanation. `mostly_failing` is the part of `broken` that comes from the
    # test failing most of the time.
    broken: Array
    passing_break: Array
    own_flake: Array
    shared_flake: Array
    outage: Array
    mostly_failing: Array
    is_proven_flake: Array
    rates: BreakRates


def fit_model(history: History, episodes: Episodes, hierarchy: Hierarchy, changes: Changes, priors: Priors) -> Fit:
    levels = gather_cohorts(history, episodes, hierarchy, assign_windows(episodes, hierarchy, priors.reach))
    cases, _, packages, root = levels
    hit_variants = find_hit_variants(history, episodes, root, priors.outages)
    own = OwnFlakes(history, episodes, cases, priors.own)
    evidence = [kind(history, episodes, levels, priors) for kind in EVIDENCE]
    time_to_fix, undone = TimeToFix(priors.breaks), changes.undone(root.passed, root.first, root.last, root.fixed)

    def parts(
        cohorts: Cohorts, touches: tuple[Touches, ...]
    ) -> tuple[History, Cohorts, Breaks, Array, HitVariants, Priors]:
        breaks = Breaks(history, cohorts, Clues(changes, touches, *undone), time_to_fix, priors.breaks)
        return history, cohorts, breaks, symptom_shares(episodes, cohorts), hit_variants, priors

    # A package's breaks depend only on paths named like the package. The root has no name to match.
    local = [
        LocalEvents(*parts(cohorts, hierarchy.touches[-1:] if cohorts is packages else hierarchy.touches))
        for cohorts in levels[:-1]
    ]
    wide = WideEvents(*parts(root, ()))

    def believe(p_own: Array, p_flake: Array) -> Beliefs:
        if_break, if_shared_flake, if_outage = np.prod([each.weigh(p_own, p_flake) for each in evidence], axis=0)
        scattered, picking_suites = wide.chances()
        chances = Chances(
            own=own.chance,
            if_steady=if_break,
            if_intermittent=if_shared_flake,
            if_scattered=if_outage,
            local=[level.chances() for level in local],
            scattered=scattered,
            wide=picking_suites,
        )
        return _with_certainties(
            weigh(levels, hit_variants, chances, priors.reach), episodes, episodes.is_marked_outage
        )

    # The first guess is that an episode is a flake if it is brief and no other in its window has its message.
    guess = np.where(episodes.is_flaky, 1, episodes.length**-2.0) / (1 + others_with_its_message(episodes, root))
    beliefs = believe(guess, guess)
    for _ in range(priors.rounds):
        own.learn(beliefs.own, beliefs.caused.sum(axis=0))
        durations = [level.learn(events) for level, events in zip(local, beliefs.local, strict=True)]
        time_to_fix.learn(np.sum([*durations, wide.learn(beliefs.root)], axis=0))
        earlier, beliefs = beliefs.caused, believe(beliefs.own, beliefs.own + beliefs.caused[SHARED_FLAKE])
        if np.abs(beliefs.caused - earlier).sum() <= priors.settled * earlier.sum():
            break

    beliefs = _with_certainties(
        beliefs, episodes, within_dead_runs(history, episodes, beliefs.caused[OUTAGE], priors.outages)
    )
    is_proven = reduce(np.logical_or, (each.proves_flakes() for each in evidence), np.zeros(len(episodes), bool))
    beliefs = replace(beliefs, own=np.maximum(beliefs.own, is_proven), caused=beliefs.caused * ~is_proven)
    is_long = is_too_long_for_a_flake(episodes, beliefs.own, priors.own)
    mostly_failing = beliefs.own * np.where(is_long, 1, own.share_mostly_failing()) * ~(episodes.is_flaky | is_proven)
    per_touch = local[0].breaks.per_touch + local[1].breaks.per_touch
    per_touch[-1:] += local[2].breaks.per_touch
    return Fit(
        levels=levels,
        hit_variants=hit_variants,
        evidence=evidence,
        broken=(beliefs.caused[BREAK] + mostly_failing).clip(0, 1),
        passing_break=beliefs.caused[PASSING_BREAK],
        own_flake=beliefs.own - mostly_failing,
        shared_flake=beliefs.caused[SHARED_FLAKE],
        outage=beliefs.caused[OUTAGE],
        mostly_failing=mostly_failing,
        is_proven_flake=is_proven,
        rates=BreakRates(sum(level.breaks.per_commit for level in local), per_touch),
    )


def _with_certainties(beliefs: Beliefs, episodes: Episodes, is_outage: Array) -> Beliefs:
    """Make marked culprits and the given outages certain, and count a break whose retry passed as a passing break."""
    caused = beliefs.caused.copy()
    caused[PASSING_BREAK] += caused[BREAK] * episodes.is_flaky
    caused[BREAK] *= ~episodes.is_flaky
    is_blamed = episodes.marked_culprit >= 0
    is_marked = is_blamed | is_outage
    caused[:, is_marked] = 0
    caused[np.where(is_blamed, BREAK, OUTAGE)[is_marked], is_marked] = 1
    return replace(beliefs, own=beliefs.own * ~is_marked, caused=caused)
