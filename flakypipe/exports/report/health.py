"""Read the pipeline's own health: its rejected inputs, the results of its checks, and its last backtest."""

import logging
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from flakypipe.exports.backtest.result import BACKTEST_KEY, Backtest
from flakypipe.exports.report.scan import in_batches
from flakypipe.pipeline.audit.results import CheckResult, CheckResults
from flakypipe.tables.declaration import Row
from flakypipe.tables.published import REJECTED_INPUTS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.keys import validation_key

log = logging.getLogger("flakypipe")

_REJECTIONS_SHOWN = 50


@dataclass(frozen=True)
class PipelineHealth:
    rejections: list[Row]
    rejection_count: int
    checks: int
    failed_checks: list[CheckResult]
    notices: list[str]


def read_health(snapshot: Snapshot) -> PipelineHealth:
    order = [(name, "ascending") for name in REJECTED_INPUTS.names]
    batches = in_batches(snapshot, REJECTED_INPUTS)
    firsts = (rows.take(pc.sort_indices(rows, order)[:_REJECTIONS_SHOWN]) for rows in batches)
    key = validation_key(snapshot.release.release_id)
    try:
        findings = CheckResults.validate_json(snapshot.store.read(key) or b"[]")
    except ValidationError:
        log.warning("%s cannot be read, so the report leaves it out.", snapshot.store.uri_of(key))
        findings = []
    failed = [finding for finding in findings if not finding.success]
    return PipelineHealth(
        pa.concat_tables(firsts).sort_by(order)[:_REJECTIONS_SHOWN].to_pylist(),
        snapshot.count(REJECTED_INPUTS),
        len(findings),
        failed,
        [text for text in snapshot.release.notices if not any(finding.describe() in text for finding in failed)],
    )


def read_backtest(snapshot: Snapshot) -> Backtest | None:
    data = snapshot.store.read(BACKTEST_KEY)
    try:
        return Backtest.model_validate_json(data) if data else None
    except ValidationError:
        log.warning("%s cannot be read, so the report leaves it out.", snapshot.store.uri_of(BACKTEST_KEY))
        return None
