"""Define evidence: what an episode shows of its cause, beyond when it began and ended and what failed with it.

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
    """Each field gives, by episode, the factor by which some evidence raises a cause's odds against an own flake."""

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
        """Return the likelihoods, given each episode's current probability of being an own flake, and any flake."""

    def doubts(self) -> Array | bool:
        """Say which episodes must not be called flakes, whatever their odds."""
        return False

    def proves_flakes(self) -> Array | bool:
        """Say which episodes are flakes, whatever their odds."""
        return False

    def remarks(self, _cause: Array) -> Array | str:
        """Return the sentences that this evidence adds to each episode's reason."""
        return ""
