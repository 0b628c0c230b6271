"""The chance of each cause of an event in each cohort, from all that counts once for the whole event."""

import numpy as np

from flakypipe.history.arrays import Array, normalised
from flakypipe.pipeline.judge.breaks import Breaks, runs_of_groups
from flakypipe.pipeline.judge.cohorts import Cohorts
from flakypipe.pipeline.judge.events import (
    BREAK,
    CAUSES,
    EVERYWHERE,
    FITFUL,
    LOCAL,
    ON_VARIANTS,
    OUTAGE,
    PASSING_BREAK,
    SHARED_FLAKE,
)
from flakypipe.pipeline.judge.history import History
from flakypipe.pipeline.judge.messages import MACHINE, NETWORK, symptom_odds
from flakypipe.pipeline.judge.outages import FEW, Strikes, chance_of_course, spread_of
from flakypipe.pipeline.judge.priors import Priors
from flakypipe.pipeline.judge.shared_flakes import SharedFlakes

_BREAKS = slice(BREAK, PASSING_BREAK + 1)


def _course_of_outage(history: History, cohorts: Cohorts, symptoms: Array, strikes: Strikes, priors: Priors) -> Array:
    is_named, is_over = symptoms[:, MACHINE] + symptoms[:, NETWORK], cohorts.fixed < len(history.commits)
    return chance_of_course(cohorts.length, is_over, strikes.share[cohorts.window], is_named, priors.outages)


class LocalOnsets:
    """Of the cases, the suites or the packages."""

    def __init__(
        self, history: History, cohorts: Cohorts, breaks: Breaks, symptoms: Array, strikes: Strikes, priors: Priors
    ) -> None:
        self.breaks, self._flakes, self._priors = breaks, SharedFlakes(history, cohorts, priors), priors
        self._break_reach = normalised(np.ones(len(priors.reach.everywhere)))
        self._flake_reach = normalised(np.ones(len(priors.reach.on_failing_variants)))
        is_large = cohorts.episodes >= priors.breaks.fewest_on_some_variants
        self._on_variants = is_large * priors.breaks.on_some_variants

        # With neither a message nor a variant to show it, a small outage would pass for any flake or break.
        is_lone = is_large & (spread_of(cohorts, cohorts.variants, strikes) == FEW)
        shows = np.maximum(
            symptoms[:, MACHINE] + is_large * symptoms[:, NETWORK], is_lone * strikes.share[cohorts.window]
        )
        self._outage = shows * _course_of_outage(history, cohorts, symptoms, strikes, priors)
        said = priors.messages
        self._outage_if_steady = symptom_odds(symptoms, said.of_outage, said.of_break) * ~cohorts.is_mostly_flaky
        self._outage_if_fitful = symptom_odds(symptoms, said.of_outage, said.of_flake) * cohorts.is_mostly_flaky
        self._runs, self._outages = runs_of_groups(history, cohorts).sum(), 0.0

    def chances(self) -> Array:
        """By cause, cohort and local state."""
        chances = np.zeros((len(CAUSES), len(self._outage), LOCAL.stop))
        breaks = np.stack(self.breaks.chances())[..., None]
        chances[_BREAKS, :, EVERYWHERE] = breaks * self._break_reach
        chances[_BREAKS, :, ON_VARIANTS] = breaks * self._on_variants[:, None]
        chances[SHARED_FLAKE, :, FITFUL] = np.outer(self._flakes.chance(), self._flake_reach)
        outage = self._priors.outages.local.after(self._outages, self._runs) * self._outage / len(self._flake_reach)
        chances[OUTAGE, :, ON_VARIANTS] = (outage * self._outage_if_steady)[:, None]
        chances[OUTAGE, :, FITFUL] = (outage * self._outage_if_fitful)[:, None]
        return chances

    def learn(self, events: Array) -> Array:
        """Returns the expected number of breaks of each duration."""
        self._break_reach = normalised(events[BREAK, :, EVERYWHERE].sum(axis=0) + 1)
        self._flake_reach = normalised(events[SHARED_FLAKE, :, FITFUL].sum(axis=0) + 1)
        self._flakes.learn(events[SHARED_FLAKE].sum(axis=1))
        self._outages = events[OUTAGE].sum()
        return self.breaks.learn(*events[_BREAKS].sum(axis=2))


class WideOnsets:
    """Of events that strike unrelated suites."""

    def __init__(
        self, history: History, root: Cohorts, breaks: Breaks, symptoms: Array, strikes: Strikes, priors: Priors
    ) -> None:
        self._breaks, self._rate, self._share = breaks, priors.outages.wide, strikes.share
        spread = spread_of(root, strikes.variants, strikes)
        of_all, of_part, of_outage = (
            np.append(shares, 1)[spread]
            for shares in (priors.breaks.spread_of_all, priors.breaks.spread_of_part, priors.outages.spread)
        )
        self._spread_of_break = strikes.share * of_all + (1 - strikes.share) * of_part
        self._outage = of_outage * _course_of_outage(history, root, symptoms, strikes, priors)
        self._odds_of_outage = symptom_odds(symptoms, priors.messages.of_outage, priors.messages.of_break)
        self._runs, self._outages = len(history.tested), 0.0

    def chances(self) -> tuple[Array, Array]:
        """By cause and window: of a scattered event, and of one that picks suites."""
        scattered, wide = np.zeros((2, len(CAUSES), len(self._share)))
        wide[_BREAKS] = np.stack(self._breaks.chances()) * self._spread_of_break
        # A break ignores the bounds of suites only as far as it breaks everything.
        scattered[_BREAKS] = wide[_BREAKS] * self._share / self._odds_of_outage
        scattered[OUTAGE] = self._rate.after(self._outages, self._runs) * self._outage
        wide[OUTAGE] = scattered[OUTAGE] * self._odds_of_outage
        return scattered, wide

    def learn(self, events: Array) -> Array:
        self._outages = events[OUTAGE].sum()
        return self._breaks.learn(*events[_BREAKS])
