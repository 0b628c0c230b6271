"""Learn the model from the history it judges, by expectation and maximisation. No labels are needed."""

from dataclasses import dataclass

import numpy as np

from flakypipe.history.arrays import Array, normalised
from flakypipe.pipeline.judge.breaks import Breaks, TimeToFix
from flakypipe.pipeline.judge.cohorts import Cohorts, gather_cohorts
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.events import BREAK, BREAK_REACH, FLAKE, FLAKE_REACH, Beliefs, Chances, weigh
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.kinship import Kinship
from flakypipe.pipeline.judge.own_flakes import OwnFlakes, chance_of_retries
from flakypipe.pipeline.judge.shared_flakes import SharedFlakes
from flakypipe.pipeline.judge.windows import assign_windows

_ROUNDS = 6
# As (outages, runs).
_OUTAGE_PRIOR = (1, 200)
# A retry mostly lands on the same bad worker.
_RETRY_FAILS_IN_OUTAGE = 0.9
# Not learned, and only for several tests at once: a small break of one variant would pass for any flake.
_VARIANT_BREAK_SHARES, _FEWEST_IN_VARIANT_BREAK = np.array([0.05, 0.05]), 5
_FEWEST_IN_WIPE_OUT, _MOST_SPARED_BY_WIPE_OUT = 20, 0.05
_P_BREAK_FROM_OUTSIDE = 0.95


@dataclass(frozen=True)
class Fit:
    levels: list[Cohorts]
    # By episode: the probability of each explanation, and the part of `broken` that is a test failing most of the time.
    broken: Array
    own_flake: Array
    shared_flake: Array
    outage: Array
    mostly_failing: Array
    is_brief_wipe_out: Array
    # The chance that a commit breaks a given group, and what each kind of touch adds to it.
    break_per_commit: float
    break_per_touch: Array


class _LocalEvents:
    """Breaks and shared flakes of the groups of one level."""

    def __init__(self, history: History, cohorts: Cohorts, breaks: Breaks) -> None:
        self.breaks, self._flakes = breaks, SharedFlakes(history, cohorts)
        self._break_reach, self._flake_reach = (normalised(np.ones_like(grid)) for grid in (BREAK_REACH, FLAKE_REACH))
        spares_variants = cohorts.passes_on_variants < cohorts.passes
        self._may_be_of_variants = spares_variants & (cohorts.episodes >= _FEWEST_IN_VARIANT_BREAK)

    def chances(self) -> Array:
        breaks = self.breaks.chance()
        return np.hstack(
            [
                np.outer(breaks, self._break_reach),
                np.outer(breaks * self._may_be_of_variants, _VARIANT_BREAK_SHARES),
                np.outer(self._flakes.chance(), self._flake_reach),
            ]
        )

    def learn(self, events: Array) -> Array:
        totals = events.sum(axis=0) + 1
        self._break_reach, self._flake_reach = normalised(totals[: len(BREAK_REACH)]), normalised(totals[FLAKE])
        self._flakes.learn(events[:, FLAKE].sum(axis=1))
        return self.breaks.learn(events[:, BREAK].sum(axis=1))


def fit(history: History, episodes: Episodes, kinship: Kinship) -> Fit:
    levels = gather_cohorts(history, episodes, kinship, assign_windows(episodes, kinship))
    cases, suites, packages, root = levels
    time_to_fix, own = TimeToFix(), OwnFlakes(history, episodes, cases)
    local = [
        _LocalEvents(history, cohorts, Breaks(history, cohorts, touches, time_to_fix))
        for cohorts, touches in ((cases, kinship.touches), (suites, kinship.touches), (packages, kinship.touches[-1:]))
    ]
    wide = Breaks(history, root, (), time_to_fix)

    def believe(outages: float) -> Beliefs:
        chances = Chances(
            own=own.chance,
            if_broken=np.where(episodes.is_flaky, 0.0, 1.0),
            if_shared_flake=chance_of_retries(episodes, own.retry_fails),
            # A bad worker would hit other tests on the next run. The same test again is something else.
            if_outage=chance_of_retries(episodes, _RETRY_FAILS_IN_OUTAGE) * (episodes.length == 1),
            local=[events.chances() for events in local],
            outage=(outages + _OUTAGE_PRIOR[0]) / (len(history.tested) + _OUTAGE_PRIOR[1]),
            wide_break=wide.chance(),
        )
        return weigh(levels, chances)

    beliefs = believe(outages=0)
    for _ in range(_ROUNDS):
        own.learn(beliefs.own, beliefs.broken + beliefs.shared_flake + beliefs.outage)
        durations = [events.learn(believed) for events, believed in zip(local, beliefs.local, strict=True)]
        time_to_fix.learn(np.sum([*durations, wide.learn(beliefs.wide_break)], axis=0))
        beliefs = believe(beliefs.window_outage.sum())

    is_brief, doubt = _brief_wipe_outs(history, suites)
    passing_trouble = beliefs.broken * is_brief * doubt
    mostly_failing = beliefs.own * own.share_mostly_failing() * ~episodes.is_flaky
    broken = beliefs.broken + mostly_failing - passing_trouble
    per_touch = local[0].breaks.per_touch + local[1].breaks.per_touch
    per_touch[-1:] += local[2].breaks.per_touch
    return Fit(
        levels=levels,
        broken=np.maximum(broken, episodes.is_from_outside * _P_BREAK_FROM_OUTSIDE).clip(0, 1),
        own_flake=beliefs.own - mostly_failing,
        shared_flake=beliefs.shared_flake,
        outage=beliefs.outage + passing_trouble,
        mostly_failing=mostly_failing,
        is_brief_wipe_out=is_brief,
        break_per_commit=sum(events.breaks.per_commit for events in local),
        break_per_touch=per_touch,
    )


def _brief_wipe_outs(history: History, suites: Cohorts) -> tuple[Array, float]:
    """The episodes in which a whole large suite failed for one run, and the share of those that are no breaks.

    A break or a fixture's passing trouble look alike here. But at most half of all breaks are fixed by the next run,
    so brief wipe-outs are breaks only as far as lasting ones match their number.
    """
    is_whole = suites.passes <= _MOST_SPARED_BY_WIPE_OUT * suites.episodes
    is_wipe_out = is_whole & (suites.episodes >= _FEWEST_IN_WIPE_OUT) & (suites.fixed < len(history.commits))
    is_brief = is_wipe_out & (suites.length == 1)
    brief, lasting = is_brief.sum(), (is_wipe_out & ~is_brief).sum()
    return is_brief[suites.of_episode], max(1 - (lasting + 0.5) / (brief + 0.5), 0)
