"""Read the stored results, one batch at a time.

Features come from results, because a summary folds a rerun into its verdict however late the rerun ran.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.outcomes import Outcome
from flakypipe.core.signatures import hint, signature, symptom
from flakypipe.exports.dataset.clock import seconds
from flakypipe.history.interpretation import RANK, ranks, renamed
from flakypipe.history.new_variants import inherited
from flakypipe.history.ordering import COMMIT_KEY, visible_batches
from flakypipe.tables.declaration import TEST
from flakypipe.tables.store import NEW_VARIANTS, READ_RESULTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.counted import counted_batches, counted_commits


@dataclass(frozen=True)
class Results:
    snapshot: Snapshot
    settings: Settings
    # For each batch id, `batches` has the commit's number `at`, `is_history`, and the `time` of the first result.
    batches: pd.DataFrame
    new_variants: pa.Table

    @staticmethod
    def of(snapshot: Snapshot, settings: Settings, timeline: pd.DataFrame) -> "Results":
        batches = counted_batches(snapshot, READ_RESULTS).to_pandas()
        listed = counted_commits(snapshot).select(["commit"]).to_pandas()
        visible = visible_batches(batches, listed, settings.main_branch, snapshot.release.as_of)
        located = visible.merge(timeline[COMMIT_KEY].reset_index(), on=COMMIT_KEY).set_index("batch_id")
        return Results(
            snapshot,
            settings,
            located[["at", "is_history"]].assign(time=seconds(located["first_at"])),
            snapshot.read(NEW_VARIANTS),
        )

    def passes(self) -> Iterator[pd.DataFrame]:
        return self._with_outcome(Outcome.PASSED, "file")

    def first_failures(self) -> pd.DataFrame:
        """Return the first failing result of each test on each commit, of any branch."""
        parts = [self._read_messages(rows) for rows in self._with_outcome(Outcome.FAILED, "file", "message")]
        in_order = pd.concat(parts, ignore_index=True).sort_values(["time", "signature", "file"])
        return in_order.drop_duplicates([*TEST, "at"]).reset_index(drop=True)

    def _read_messages(self, rows: pd.DataFrame) -> pd.DataFrame:
        messages = rows["message"].astype(object)
        distinct = messages.unique()
        read = rows.drop(columns=["message", "outcome"]).astype(dict.fromkeys([*TEST, "file"], object))
        read["signature"] = messages.map({text: signature(text) for text in distinct})
        read["hint"] = messages.map({text: hint(text) or None for text in distinct})
        read["symptom"] = read["signature"].map({text: symptom(text) or None for text in read["signature"].unique()})
        return read

    def _with_outcome(self, outcome: Outcome, *columns: str) -> Iterator[pd.DataFrame]:
        """Yield the results with the outcome, in one or more possibly empty batches. FLAKY both fails and passes."""
        names = ["batch_id", *TEST, "timestamp", "time_source", "outcome", *columns]
        wanted = pc.field("outcome").isin([str(outcome), str(Outcome.FLAKY)])
        is_first = True
        for batch in self.snapshot.batches(READ_RESULTS, names):
            matching = pa.table(batch).filter(wanted)
            if len(matching) or is_first:
                yield self._interpreted(matching)
            is_first = False

    def _interpreted(self, batch: pa.Table) -> pd.DataFrame:
        if self.new_variants:
            batch = batch.append_column("is_report", pc.not_equal(batch["time_source"], ""))
            batch = inherited(batch, self.new_variants).drop_columns(["is_report", "is_copy", "variant_run"])
        if "message" in batch.column_names:
            batch = batch.filter(ranks(batch, self.settings.infrastructure_patterns) != RANK[Outcome.INTERNAL_ERROR])
        batch = renamed(batch, self.settings.aliases)
        rows: pd.DataFrame = batch.to_pandas(strings_to_categorical=True).join(self.batches, "batch_id", how="inner")
        return rows.assign(time=seconds(rows["timestamp"])).drop(columns=["batch_id", "timestamp", "time_source"])
