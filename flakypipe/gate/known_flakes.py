"""Say whether a known flake that the change edits still flakes. The answer is a notice, and blocks nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from flakypipe.core.diagnoses import Kind, StoredDiagnosis, latest_cause
from flakypipe.core.privacy import mask_id
from flakypipe.core.text import counted
from flakypipe.diagnosis.trials import OutOfTime, Trials
from flakypipe.errors import InputError
from flakypipe.experiments.running import Experiments
from flakypipe.runners.runner import Conditions
from flakypipe.tables.inputs import DIAGNOSES
from flakypipe.warehouse import Snapshot

_MOST_TESTS = 5


def polluters(snapshot: Snapshot) -> dict[str, Sequence[str]]:
    by_test: dict[str, list[StoredDiagnosis]] = {}
    for row in snapshot.read(DIAGNOSES).to_pylist():
        by_test.setdefault(row["test_id"], []).append(StoredDiagnosis(**row))
    causes = filter(None, map(latest_cause, by_test.values()))
    return {found.test_id: found.tests.splitlines() for found in causes if found.kind == Kind.POLLUTED and found.tests}


def still_flaking(
    experiments: Experiments, edited: Mapping[str, Sequence[str]], runs: int, seconds: float
) -> Iterator[str]:
    """Rerun the edited flaky tests, and yield notices of the results. `edited` maps each to its known polluters."""
    tests = list(edited)[:_MOST_TESTS]
    for test_id in tests:
        trials, attempts = Trials(experiments, test_id, seconds / len(tests), lambda _text: None), list[bool]()
        conditions = Conditions(tuple(other for other in edited[test_id] if other in trials.cases))
        with suppress(OutOfTime, InputError):
            for _ in range(min(runs, 1) if conditions.others else runs):
                attempts += trials.run(conditions).attempts
                if any(attempts):
                    break
        how = " after its polluter" if conditions.others else " alone"
        if any(attempts):
            yield f"The change edits the known flake {mask_id(test_id)} or its polluter, and it still fails{how}."
        elif attempts:
            yield (
                f"The change edits the known flake {mask_id(test_id)} or its polluter. It passed "
                f"{counted(len(attempts), 'time')}{how}. `flakypipe verify` can show whether it is fixed."
            )
