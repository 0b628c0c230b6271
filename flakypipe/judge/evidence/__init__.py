"""What an episode shows of its cause, beyond when it began and ended and what failed with it.

To add a kind of evidence, subclass `Evidence` in a file of this folder, and name it in `fit.EVIDENCE`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from flakypipe.history.arrays import Array
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.history import History
from flakypipe.judge.priors import Priors


class Likelihoods(NamedTuple):
    """By episode: the factor by which some evidence raises the odds of each cause against the test's own flake."""

    if_break: Array
    if_shared_flake: Array
    if_outage: Array


@dataclass
class Evidence(ABC):
    history: History
    episodes: Episodes
    # These are the cohorts of cases, of suites, of packages and of all tests.
    levels: list[Cohorts]
    priors: Priors

    @abstractmethod
    def weigh(self, p_own: Array, p_flake: Array) -> Likelihoods:
        """Each round of the fit says how likely each episode now is to be an own flake, and a flake of either sort."""

    def doubts(self) -> Array | bool:
        """Return the episodes that must not be called flakes, whatever their odds."""
        return False

    def proves_flakes(self) -> Array | bool:
        """Return the episodes that are flakes, whatever their odds."""
        return False

    def remarks(self, _cause: Array) -> Array | str:
        """Return the sentences that this adds to each episode's reason."""
        return ""
