"""A run's verdicts, with the change that it tested."""

from dataclasses import dataclass

from flakypipe.core.arrow import Ints
from flakypipe.history.runs import RunVerdicts
from flakypipe.ranking.commit_log import ChangeTraits


@dataclass(frozen=True)
class Run(RunVerdicts):
    commit: int
    is_history: bool
    change: ChangeTraits
    # For each changed path, the last of the run's commits to touch it.
    commit_of_path: Ints
