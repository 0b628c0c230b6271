"""Find tests' verdicts at the merge base: in the uploads that the tables do not hold yet, or else in the tables."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flakypipe.ci.change import Change
from flakypipe.ci.upload.runs import uploads_of
from flakypipe.config import Settings
from flakypipe.core.hashes import full_names
from flakypipe.core.outcomes import FAILURES_OF_OUTSIDE_BREAK, OWNERS, PASSING, Outcome
from flakypipe.core.privacy import mask_name
from flakypipe.core.signatures import as_stored, signature
from flakypipe.experiments.runs import Test, fold_only
from flakypipe.gate.messages import messages_of
from flakypipe.gate.tables import rows_by_test
from flakypipe.history.timeline import Timeline
from flakypipe.readers.reports.folding import FoldedTest
from flakypipe.storage import Store
from flakypipe.tables.declaration import Row
from flakypipe.tables.judged import FAILURES
from flakypipe.warehouse import Snapshot

_NEWEST_COMMITS_ASKED = 20
_CONCLUSIVE = [outcome for outcome, owner in OWNERS.items() if owner == "development"] + [Outcome.PASSED]


@dataclass(frozen=True)
class BaseVerdict:
    """An instance is a test's latest verdict at or before the merge base."""

    commit: str
    verdict: Outcome
    messages: Collection[str] = ()
    since: str = ""
    culprit: str = ""
    # The cause has the same values as in the table `failures`.
    cause: str = "unknown"

    @property
    def is_failing(self) -> bool:
        return self.verdict not in PASSING

    @property
    def signatures(self) -> set[str]:
        return set(map(signature, self.messages))

    def after(self, judged: "BaseVerdict | None") -> "BaseVerdict":
        """Add the night's judgement to an uploaded failure, if it is the same failure or a breakage that goes on."""
        if not judged or judged.verdict is not self.verdict:
            return self
        goes_on = judged.cause == "breakage" and any(
            as_stored(text, judged.signatures) in judged.signatures for text in self.signatures
        )
        return (
            replace(judged, commit=self.commit, messages=self.messages)
            if goes_on or judged.commit == self.commit
            else self
        )


class MainLine:
    def __init__(self, snapshot: Snapshot, change: Change, outages: Collection[str] = ()) -> None:
        """The uploads and failures of the runs in `outages` are ignored."""
        self._snapshot, self._outages = snapshot, set(outages)
        self._timeline = Timeline.of(snapshot)
        self._commits = self._timeline.commits["commit"].to_pylist()
        self._positions = {commit: position for position, commit in enumerate(self._commits)}
        self._tested = self._timeline.is_tested.nonzero()[0].tolist()
        # The tables may know a commit only by a short hash.
        for short, commit in full_names([*self._positions, *change.line]).items():
            known, other = (short, commit) if short in self._positions else (commit, short)
            if known in self._positions:
                self._positions.setdefault(other, self._positions[known])
        nearest = next((commit for commit in change.line if commit in self._positions), None)
        self.is_base_known = nearest is not None
        newest = max(self._positions.values(), default=None)
        # The tables are asked about this position. Their newest commit never stands in for a stated base.
        self._base = self._positions[nearest] if nearest else None if change.is_stated else newest
        self._newer = change.line[: change.line.index(nearest) + 1] if nearest else change.line

    @property
    def can_answer(self) -> bool:
        return self._base is not None

    def in_uploads(self, source: Store, tests: Collection[Test], settings: Settings) -> dict[Test, BaseVerdict]:
        seen: dict[Test, BaseVerdict] = {}
        is_newest_tested = True
        for commit in self._newer[:_NEWEST_COMMITS_ASKED]:
            wanted = set(tests).difference(seen)
            if not wanted:
                break
            runs: dict[Test, list[FoldedTest]] = {}
            uploads = uploads_of(source, commit, settings.main_branch)
            uploads = [upload for upload in uploads if mask_name(upload.run.run_id) not in self._outages]
            for upload in uploads:
                ids = {test_id for test_id, _ in wanted}
                for test in fold_only(upload.reports, ids, upload.run.variant, settings).values():
                    # A module that fails as a whole has no passes under that name, so an older failure says nothing.
                    is_conclusive = test.verdict in _CONCLUSIVE and (
                        is_newest_tested or test.verdict in (*PASSING, Outcome.FAILED)
                    )
                    if is_conclusive and (test.test_id, test.variant) in wanted:
                        runs.setdefault((test.test_id, test.variant), []).append(test)
            seen |= {test: _verdict_of(commit, of_test) for test, of_test in runs.items()}
            is_newest_tested &= not uploads
        return seen

    def in_tables(self, tests: Collection[Test]) -> dict[Test, BaseVerdict]:
        """Return the verdicts of the tests that the tables show as failing at the merge base."""
        if self._base is None:
            return {}
        ids = {name for name, _ in tests}
        non_passing: dict[Test, list[Row]] = {}
        for part in self._timeline.non_passing("attempts", "message", "run_ids", test_ids=ids):
            for row in part.to_pylist():
                row["commit"] = self._commits[row["position"]]
                non_passing.setdefault((row["test_id"], row["variant"]), []).append(row)
        columns = ["last_passed_commit", "first_failed_commit", "fixed_commit", "culprit", "cause"]
        failures = rows_by_test(self._snapshot, FAILURES, columns, ids)
        last_run = max((at for at in self._tested if at <= self._base), default=-1)
        found = {
            test: self._failing(self._base, last_run, non_passing.get(test, []), failures.get(test, []))
            for test in tests
        }
        return {test: verdict for test, verdict in found.items() if verdict}

    def _failing(self, base: int, last_run: int, non_passing: list[Row], failures: list[Row]) -> BaseVerdict | None:
        earlier = [row for row in non_passing if row["position"] <= base and row["verdict"] in _CONCLUSIVE]
        if not earlier:
            return None
        latest = max(earlier, key=lambda row: row["position"])
        if latest["run_ids"] and self._outages.issuperset(latest["run_ids"]):
            return None
        verdict, position, messages = Outcome(latest["verdict"]), latest["position"], [latest["message"] or ""]
        if verdict is Outcome.FLAKY and latest["attempts"].endswith("F" * FAILURES_OF_OUTSIDE_BREAK):
            # The test passed and then kept failing on one commit, which may be a break from outside the repository.
            return BaseVerdict(latest["commit"], Outcome.FAILED, messages) if position == last_run else None
        if verdict is not Outcome.FAILED:
            is_current = position == last_run and verdict not in PASSING
            # The night does not judge timeouts. A timeout that has come and gone before, and is back, is a flake.
            before = max((at for at in self._tested if at < position), default=-1)
            alike = [row["position"] for row in earlier if row["verdict"] == verdict and row is not latest]
            cause = "flake" if alike and before not in alike else "unknown"
            return BaseVerdict(latest["commit"], verdict, messages, cause=cause) if is_current else None
        for failure in failures:
            fixed = self._positions.get(failure["fixed_commit"])
            if self._positions[failure["first_failed_commit"]] > position or (fixed is not None and fixed <= position):
                continue
            if fixed is None:
                lasted = failure["last_passed_commit"] is not None or position == last_run
            else:
                # Between the test's last failure and its next pass, the fix may have landed on either side of the base.
                lasted = any(
                    base <= row["position"] < fixed and row["verdict"] == Outcome.FAILED for row in non_passing
                )
            if lasted:
                since, culprit = failure["first_failed_commit"], failure["culprit"]
                return BaseVerdict(latest["commit"], verdict, messages, since, culprit, failure["cause"])
        return None


def _verdict_of(commit: str, runs: Sequence[FoldedTest]) -> BaseVerdict:
    if any(run.verdict in PASSING for run in runs[-FAILURES_OF_OUTSIDE_BREAK:]):
        return BaseVerdict(commit, Outcome.PASSED)
    return BaseVerdict(commit, runs[-1].verdict, messages_of(runs[-1]))
