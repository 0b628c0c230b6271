"""Give the chance of an event of each cause in each cohort, from the facts that count once for a whole event."""

import numpy as np

from flakypipe.history.arrays import Array, normalised
from flakypipe.judge.breaks import Breaks, runs_of_groups
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.evidence.messages import MACHINE, NETWORK, symptom_odds
from flakypipe.judge.flakes import SharedFlakes
from flakypipe.judge.history import History
from flakypipe.judge.outages import FEW, HitVariants, chance_of_course, spread_of
from flakypipe.judge.priors import Priors
from flakypipe.judge.score import (
    BREAK,
    CAUSES,
    EVERYWHERE,
    INTERMITTENT,
    LOCAL,
    ON_VARIANTS,
    OUTAGE,
    PASSING_BREAK,
    SHARED_FLAKE,
)

_BREAKS = slice(BREAK, PASSING_BREAK + 1)


def _course_of_outage(
    history: History, cohorts: Cohorts, symptoms: Array, hit_variants: HitVariants, priors: Priors
) -> Array:
    is_named, is_over = symptoms[:, MACHINE] + symptoms[:, NETWORK], cohorts.fixed < len(history.commits)
    return chance_of_course(cohorts.length, is_over, hit_variants.share[cohorts.window], is_named, priors.outages)


class LocalEvents:
    """A local event strikes one group. An instance models the events of one level: cases, suites or packages."""

    def __init__(
        self,
        history: History,
        cohorts: Cohorts,
        breaks: Breaks,
        symptoms: Array,
        hit_variants: HitVariants,
        priors: Priors,
    ) -> None:
        self.breaks, self._flakes, self._priors = breaks, SharedFlakes(history, cohorts, priors.shared), priors
        self._break_reach = normalised(np.ones(len(priors.reach.everywhere)))
        self._flake_reach = normalised(np.ones(len(priors.reach.on_failing_variants)))
        is_large = cohorts.episodes >= priors.breaks.fewest_on_some_variants
        self._on_variants = is_large * priors.breaks.on_some_variants

        # Unless a message or a single failing variant shows it, a small outage looks like any flake or break.
        is_lone = is_large & (spread_of(cohorts, cohorts.variants, hit_variants) == FEW)
        shows = np.maximum(
            symptoms[:, MACHINE] + is_large * symptoms[:, NETWORK], is_lone * hit_variants.share[cohorts.window]
        )
        self._outage = shows * _course_of_outage(history, cohorts, symptoms, hit_variants, priors)
        said = priors.messages
        self._outage_if_steady = symptom_odds(symptoms, said.of_outage, said.of_break) * ~cohorts.is_mostly_flaky
        self._outage_if_intermittent = symptom_odds(symptoms, said.of_outage, said.of_flake) * cohorts.is_mostly_flaky
        self._runs, self._outages = runs_of_groups(history, cohorts).sum(), 0.0

    def chances(self) -> Array:
        """Return the chance of an event, by cause, cohort and local state. `score` defines the states."""
        chances = np.zeros((len(CAUSES), len(self._outage), LOCAL.stop))
        breaks = np.stack(self.breaks.chances())[..., None]
        chances[_BREAKS, :, EVERYWHERE] = breaks * self._break_reach
        chances[_BREAKS, :, ON_VARIANTS] = breaks * self._on_variants[:, None]
        chances[SHARED_FLAKE, :, INTERMITTENT] = np.outer(self._flakes.chance(), self._flake_reach)
        outage = self._priors.outages.local.after(self._outages, self._runs) * self._outage / len(self._flake_reach)
        chances[OUTAGE, :, ON_VARIANTS] = (outage * self._outage_if_steady)[:, None]
        chances[OUTAGE, :, INTERMITTENT] = (outage * self._outage_if_intermittent)[:, None]
        return chances

    def learn(self, events: Array) -> Array:
        """Update the rates from the beliefs, and return the expected number of breaks under each law of `TimeToFix`."""
        self._break_reach = normalised(events[BREAK, :, EVERYWHERE].sum(axis=0) + 1)
        self._flake_reach = normalised(events[SHARED_FLAKE, :, INTERMITTENT].sum(axis=0) + 1)
        self._flakes.learn(events[SHARED_FLAKE].sum(axis=1))
        self._outages = events[OUTAGE].sum()
        return self.breaks.learn(*events[_BREAKS].sum(axis=2))


class WideEvents:
    """A wide event strikes unrelated suites. An instance models such events for every window."""

    def __init__(
        self,
        history: History,
        root: Cohorts,
        breaks: Breaks,
        symptoms: Array,
        hit_variants: HitVariants,
        priors: Priors,
    ) -> None:
        self._breaks, self._rate, self._share = breaks, priors.outages.wide, hit_variants.share
        spread = spread_of(root, hit_variants.variants, hit_variants)
        of_all, of_part, of_outage = (
            np.append(shares, 1)[spread]
            for shares in (priors.breaks.spread_of_all, priors.breaks.spread_of_part, priors.outages.spread)
        )
        self._spread_of_break = hit_variants.share * of_all + (1 - hit_variants.share) * of_part
        self._outage = of_outage * _course_of_outage(history, root, symptoms, hit_variants, priors)
        self._odds_of_outage = symptom_odds(symptoms, priors.messages.of_outage, priors.messages.of_break)
        self._runs, self._outages = len(history.tested), 0.0

    def chances(self) -> tuple[Array, Array]:
        """Return the chances of a scattered event and of an event that picks suites, each by cause and window."""
        scattered, wide = np.zeros((2, len(CAUSES), len(self._share)))
        wide[_BREAKS] = np.stack(self._breaks.chances()) * self._spread_of_break
        # A break is scattered across suites only to the extent that it breaks every test.
        scattered[_BREAKS] = wide[_BREAKS] * self._share / self._odds_of_outage
        scattered[OUTAGE] = self._rate.after(self._outages, self._runs) * self._outage
        wide[OUTAGE] = scattered[OUTAGE] * self._odds_of_outage
        return scattered, wide

    def learn(self, events: Array) -> Array:
        self._outages = events[OUTAGE].sum()
        return self._breaks.learn(*events[_BREAKS])
