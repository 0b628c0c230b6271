"""Model outages. In an outage, a machine, a device or a service is down for one run or for several."""

from dataclasses import dataclass

import numpy as np

from flakypipe.core.symptoms import SYMPTOMS
from flakypipe.history.arrays import Array, extreme_by, high_of, low_of, pair, sum_by
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.history import History
from flakypipe.judge.priors import OutagePriors

# The first three index a `BySpread`. UNKNOWN is for tests that have no other variant to be compared with.
FEW, SOME, ALL, UNKNOWN = range(4)
# These limits divide the classes, by the share of the failing tests' runs that passed on other variants.
_MOSTLY_SPARED, _HARDLY_SPARED = 0.75, 0.3
# Each variant gets extra passes, so that one with a handful of tests does not have the worst share of failures.
_UNSEEN_PASSES = 5


@dataclass(frozen=True)
class HitVariants:
    """The hit variants of a window are the ones with the largest shares of failing tests."""

    # These say whether each episode is on a hit variant, and on how many other variants its test passed as it began.
    is_hit: Array
    passes_elsewhere: Array
    # These count each window's hit variants, and their episodes and passes.
    variants: Array
    episodes: Array
    passes: Array

    @property
    def share(self) -> Array:
        return np.asarray(self.episodes / (self.episodes + self.passes))


def find_hit_variants(history: History, episodes: Episodes, root: Cohorts, priors: OutagePriors) -> HitVariants:
    variant = history.variant_of_test
    jobs, job, failed = np.unique(
        pair(root.of_episode, variant[episodes.test]), return_inverse=True, return_counts=True
    )
    window, passes, elsewhere = high_of(jobs), root.passes, np.zeros(len(episodes))
    if variant.any():
        passes = history.passes(variant, low_of(jobs), extreme_by(np.minimum, job, episodes.first, len(jobs)))[0]
        elsewhere = history.passes(history.id_of_test, history.id_of_test[episodes.test], episodes.first)[0]
    share = failed / (failed + passes + _UNSEEN_PASSES)
    is_hit = share >= priors.struck * extreme_by(np.maximum, window, share, len(root))[window]
    totals = (sum_by(window, is_hit * values, len(root)) for values in (1, failed, passes))
    return HitVariants(is_hit[job], elsewhere, *totals)


def spread_of(cohorts: Cohorts, variants: Array, hit_variants: HitVariants) -> Array:
    """Class each cohort as FEW, SOME, ALL or UNKNOWN, given how many `variants` it struck."""
    passed = sum_by(cohorts.of_episode, hit_variants.passes_elsewhere, len(cohorts)) / cohorts.episodes
    spared = passed / (passed + variants)
    is_few = (spared >= _MOSTLY_SPARED) | ((variants == 1) & (spared >= _HARDLY_SPARED))
    return np.select([is_few, spared >= _HARDLY_SPARED, variants > 1], [FEW, SOME, ALL], UNKNOWN)


def within_dead_runs(history: History, episodes: Episodes, p_outage: Array, priors: OutagePriors) -> Array:
    """Say which episodes failed only in runs where a variant was dead.

    A dead device passes a few tests, and lists others that a live one leaves out, so its failures differ in their
    bounds. Such a run is an outage if the model is sure of that, or if it recurs while other variants pass.
    """
    failed = history.non_passing[~history.non_passing["is_flaky"]]
    variant, failures = history.variant_of_test, np.flatnonzero(~episodes.is_flaky)
    episode = failures[np.argsort(episodes.failure[failures])][failed["failure"].to_numpy()]
    keys = pair(variant[failed["test"].to_numpy()], failed["position"].to_numpy())
    runs, run, count = np.unique(keys, return_inverse=True, return_counts=True)
    of_run, position, has_passed = high_of(runs), low_of(runs), episodes.passed[episode] >= 0
    known, passes = sum_by(run, has_passed, len(runs)), history.passes(variant, of_run, position)[0]
    is_dead = (known >= priors.fewest_dead) & (known >= priors.dead_share * (known + passes))
    is_dead &= sum_by(run, episodes.symptom[episode] == SYMPTOMS.index("code"), len(runs)) < count / 2

    passes_elsewhere = history.passes(0 * variant, 0 * of_run, position)[0] - passes
    is_alone = is_dead & (passes_elsewhere >= priors.fewest_dead)
    # A stretch of dead runs begins where most of the failing tests had passed just before.
    begins = sum_by(run, has_passed & (episodes.first[episode] == position[run]), len(runs)) > known / 2
    stretches, lone_stretches = (sum_by(of_run, it & begins, variant.max() + 1)[of_run] for it in (is_dead, is_alone))
    belief = sum_by(run, has_passed * p_outage[episode], len(runs)) / known.clip(1)
    is_out = (is_alone & (lone_stretches > 1)) | (is_dead & (belief > np.where(stretches > 2, 0.5, 0.9)))
    # A test that also fails on a live variant may really be broken, so the model still decides its cause.
    on_commit = pair(history.tests["test_id"].factorize()[0][failed["test"].to_numpy()], position[run])
    may_be_real = np.isin(on_commit, on_commit[~is_out[run]])
    return np.asarray(~episodes.is_flaky & (sum_by(episode, may_be_real, len(episodes)) == 0))


def chance_of_course(runs: Array, is_over: Array, share: Array, is_named: Array, priors: OutagePriors) -> Array:
    """Return the chance that an outage lasts for `runs` runs, and fails the same tests in each.

    An outage hits a `share` of its machine's tests at random. To the extent that the messages name what is missing
    (`is_named`), it hits the tests that need that instead.
    """
    lasts = runs**-priors.decay - is_over * (runs + 1.0) ** -priors.decay
    return np.asarray(lasts * (is_named + (1 - is_named) * np.where(runs > 1, share**priors.same_tests_again, 1)))
