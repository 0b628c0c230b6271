"""Look up what the tables and the uploads already know about a test."""

from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.ci.upload.runs import uploads_of
from flakypipe.config import Settings
from flakypipe.core.outcomes import CONTRADICT_A_PASS
from flakypipe.diagnosis.diagnose import Hints
from flakypipe.errors import StorageError
from flakypipe.storage import open_store
from flakypipe.tables.flakes import FLAKE_ONSETS
from flakypipe.tables.judged import FAILURES, SUSPECTS
from flakypipe.tables.published import FAILED_ATTEMPTS
from flakypipe.tables.selection import REACH_SUBJECTS, REACH_USES
from flakypipe.warehouse import Snapshot, Warehouse

T = TypeVar("T")

_IF_IT_FAILS_TOO = 3
# A test's weight grows by up to this much if it shares a function with the flaky test, and most if no other test does.
_IF_IT_SHARES = 5


def from_tables(settings: Settings, read: Callable[[Snapshot], T], otherwise: T, say: Callable[[str], None]) -> T:
    try:
        return read(Warehouse(settings.warehouse).published()) if settings.warehouse else otherwise
    except (StorageError, pa.ArrowException, OSError) as error:
        say(f"This goes on without the tables. {error}")
        return otherwise


def hints_for(test_id: str, snapshot: Snapshot, settings: Settings) -> Hints:
    columns = ["test_id", "commit", "timestamp"]
    own = snapshot.read(FAILED_ATTEMPTS, columns, test_id=test_id).sort_by("timestamp")["commit"]
    weights = _weights_by_shared_code(test_id, snapshot)
    if not len(own):
        return Hints((), weights)
    commit = own[-1].as_py()
    for other in set(snapshot.read(FAILED_ATTEMPTS, columns, commit=commit)["test_id"].to_pylist()):
        weights[other] = weights.get(other, 1) * _IF_IT_FAILS_TOO
    uploads = uploads_of(open_store(settings.source), commit, settings.main_branch) if settings.source else []
    for cases in (report.cases for upload in uploads for report in upload.reports):
        failed = (at for at, case in enumerate(cases) if case.test_id == test_id and case.outcome in CONTRADICT_A_PASS)
        if at := next(failed, 0):
            return Hints([case.test_id for case in cases[:at]], weights)
    return Hints((), weights)


def _weights_by_shared_code(test_id: str, snapshot: Snapshot) -> dict[str, float]:
    ids = snapshot.read(REACH_SUBJECTS, ["test_id"])["test_id"].to_pylist()
    weights: dict[str, float] = {}
    for rows in snapshot.batches(REACH_USES, ["subjects"]) if test_id in ids else ():
        users = rows["subjects"]
        is_own = pc.is_in(users.flatten(), pa.array([at for at, name in enumerate(ids) if name == test_id]))
        for others in users.take(pc.list_parent_indices(users).filter(is_own)).to_pylist():
            weight = 1 + _IF_IT_SHARES / max(len(others) - 1, 1)
            weights |= {ids[other]: max(weights.get(ids[other], 1), weight) for other in others}
    return weights


def suspects_of(test_id: str, snapshot: Snapshot) -> dict[str, float]:
    """Return the blame by commit: for the test's open breakage if it has one, and otherwise for its becoming flaky."""
    failures = snapshot.read(FAILURES, ["test_id", "fixed_commit", "breakage_id"], test_id=test_id).to_pylist()
    breakages = {row["breakage_id"] for row in failures if row["fixed_commit"] is None}
    rows = [row for row in snapshot.read(SUSPECTS).to_pylist() if row["breakage_id"] in breakages]
    return {row["commit"]: row["blame"] for row in rows or snapshot.read(FLAKE_ONSETS, test_id=test_id).to_pylist()}
