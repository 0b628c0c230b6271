"""Compute what was known of a test at a given moment. Only results dated before that moment count.

Failures are few and are kept. Passes are only counted, as they stream by, so memory follows the number of examples.
"""

import numpy as np
import pandas as pd

from flakypipe.exports.dataset.clock import EventTimes, RunningCount, stamps
from flakypipe.exports.dataset.results import Results
from flakypipe.history.arrays import Array
from flakypipe.ranking.commit_log import DAY_S
from flakypipe.tables.dataset import RECENT_DAYS
from flakypipe.tables.declaration import TEST

_RECENT = RECENT_DAYS * DAY_S
_ID_AND_COMMIT = ["test_id", "at"]
_NEVER = np.iinfo(np.int64).max


class Past:
    """Compute features at the `time` of each row of `failures` and of `asked`, and at no other."""

    def __init__(self, results: Results, failures: pd.DataFrame, asked: pd.DataFrame) -> None:
        moments = pd.concat([failures[[*TEST, "time"]], asked[[*TEST, "time"]]])
        self._tests = pd.MultiIndex.from_frame(moments[list(TEST)].drop_duplicates())
        self._id_of_test = self._tests.codes[0]
        test, time = self._numbers(moments), moments["time"].to_numpy(np.int64)
        self._passes = RunningCount(stamps(test, time), stamps(test, time - _RECENT), stamps(test, 0))
        self._files = np.full(len(self._tests), None, object)
        self._file_times = np.full(len(self._tests), _NEVER)
        self._note_files(failures, self._numbers(failures))

        self.failures = failures.assign(test=self._numbers(failures))
        # This collects the passes of any variant, on commits where some variant of the same test failed.
        self._passes_beside: list[pd.DataFrame] = []
        self.failures["passed_time"] = self._count_passes(results)
        in_history = self.failures[self.failures["is_history"]]
        self._failed = EventTimes(in_history["test"], in_history["time"])
        self._id_failed = EventTimes(self._id_of_test[in_history["test"]], in_history["time"])
        self._flaked = self._flakes_by(self.failures["test"].to_numpy())

    def of_tests(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with the features of each row's test."""
        test, now = self._numbers(rows), rows["time"].to_numpy(np.int64)
        since, failed = now - _RECENT, self._failed
        first, first_recent, end = (failed.index(test, time) for time in (0, since, now))
        at_start, at_since, at_now = (self._passes.before(stamps(test, time)) for time in (0, since, now))
        # This is the pass count at each failure. The last entry only keeps an index of -1 within the array.
        at_failure = np.append(self._passes.before(failed.stamps), _NEVER)
        recent, passes_since = end - first_recent, at_now - at_failure[end - 1]

        # Passes between two failures make two transitions; those before the first or after the last make one.
        gaps = np.append(0, np.cumsum(np.diff(at_failure) > 0))
        transitions = 2 * (gaps[end - 1] - gaps[first_recent]) + (at_failure[first_recent] > at_since)
        return rows.assign(
            test_file=np.where(self._file_times[test] < now, self._files[test], np.array(None)),
            passes=at_now - at_start,
            recent_failures=recent,
            recent_failure_share=recent / np.maximum(recent + at_now - at_since, 1),
            recent_flakes=self._flaked.between(test, since, now),
            recent_transitions=np.where(recent > 0, transitions + (passes_since > 0), 0),
            recent_variant_failures=self._id_failed.between(self._id_of_test[test], since, now) - recent,
            failed_in_a_row=end - np.clip(np.searchsorted(at_failure, at_now), first, end),
            passes_since_failure=np.where(recent > 0, passes_since, np.nan),
        )

    def of_failures(self) -> pd.DataFrame:
        """Return the history's failures, with features of their tests and of the other results on the same commit."""
        message = self.failures.groupby(["test", "signature"]).ngroup().to_numpy()
        now = self.failures["time"].to_numpy()
        same_message = self._flakes_by(message).between(message, now - _RECENT, now)
        has_message = self.failures["signature"] != ""
        is_first_time = pd.Series(EventTimes(message, now).between(message, 0, now) == 0, has_message.index, object)
        rows = self.failures.assign(
            flakes_with_message=same_message * has_message, is_new_message=is_first_time.where(has_message)
        )
        rows = self.of_tests(rows[rows["is_history"]])
        is_new = (rows["failed_in_a_row"] == 0) & (rows["passes"] > 0)

        def others(group: "pd.Series[int]", is_counted: "pd.Series[bool]") -> Array:
            """Count the other flagged failures of each row's group, up to the row's own time."""
            so_far = EventTimes(group[is_counted], rows.loc[is_counted, "time"]).between(group, 0, rows["time"] + 1)
            return np.asarray(so_far - is_counted)

        return rows.assign(
            tests_failing=others(rows["at"], rows["is_history"]),
            tests_newly_failing=others(rows["at"], is_new),
            variants_failing=others(rows.groupby(["at", "test_id"]).ngroup(), rows["is_history"]),
            variants_passing=self._variants_passing(rows),
        )

    def _variants_passing(self, rows: pd.DataFrame) -> "pd.Series[int]":
        passes = pd.concat(self._passes_beside)
        failures = rows[[*TEST, "at", "time"]].reset_index(names="row")
        pairs = failures.merge(passes, on=_ID_AND_COMMIT, suffixes=("", "_passed"))
        pairs = pairs[(pairs["variant"] != pairs["variant_passed"]) & (pairs["time_passed"] <= pairs["time"])]
        return pairs.groupby("row")["variant_passed"].nunique().reindex(rows.index, fill_value=0)

    def _count_passes(self, results: Results) -> Array:
        """Count the passes, and return for each failure when its test first passed on the same commit."""
        verdicts = pd.Index(stamps(self.failures["test"], self.failures["at"]))
        passed_time = np.full(len(verdicts), _NEVER)
        failed = self.failures[_ID_AND_COMMIT].drop_duplicates()
        for batch in results.passes():
            beside = batch.loc[batch["test_id"].isin(failed["test_id"]) & batch["at"].isin(failed["at"])]
            self._passes_beside.append(beside[[*TEST, "at", "time"]].astype(dict.fromkeys(TEST, object)).merge(failed))
            numbers = self._numbers(batch)
            rows, test = batch[numbers >= 0], numbers[numbers >= 0]
            time = rows["time"].to_numpy()
            self._passes.add(stamps(test, time)[rows["is_history"]])
            self._note_files(rows, test)
            failure = verdicts.get_indexer(pd.Index(stamps(test, rows["at"])))
            np.minimum.at(passed_time, failure[failure >= 0], time[failure >= 0])
        return passed_time

    def _note_files(self, rows: pd.DataFrame, test: Array) -> None:
        is_earlier = (rows["file"] != "") & (rows["time"] < self._file_times[test])
        earliest = rows.assign(test=test)[is_earlier].sort_values("time").drop_duplicates("test")
        self._files[earliest["test"]], self._file_times[earliest["test"]] = earliest["file"], earliest["time"]

    def _flakes_by(self, things: Array) -> EventTimes:
        """Return the flakes of each thing, dated when both the failure and the pass had happened."""
        known = np.maximum(self.failures["time"].to_numpy(), self.failures["passed_time"].to_numpy())
        return EventTimes(things[known < _NEVER], known[known < _NEVER])

    def _numbers(self, rows: pd.DataFrame) -> Array:
        return self._tests.get_indexer(pd.MultiIndex.from_frame(rows[list(TEST)]))
