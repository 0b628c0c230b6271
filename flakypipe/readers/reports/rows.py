"""Reports as rows of the results table."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from flakypipe.model.run import RunMetadata
from flakypipe.readers.reports.folding import reconciled
from flakypipe.readers.reports.report import Report

if TYPE_CHECKING:
    import pyarrow as pa

# Earlier stamps are unset clocks and fixed build epochs (1970, 1980, 2000).
_EARLIEST = datetime(2001, 1, 1, tzinfo=UTC)
_CLOCK_DRIFT = timedelta(minutes=10)
_WIDEST_ZONE = timedelta(hours=14)
_LONGEST_JOB = timedelta(hours=10)


def result_rows(reports: Iterable[Report], run: RunMetadata) -> "pa.Table":
    """One row per attempt, in the schema of RESULTS. Cached results give none."""
    import pyarrow as pa

    from flakypipe.tables.inputs import RESULTS

    schema = RESULTS.schema
    cases = []
    runners: list[str] = []
    for report, reported in reconciled(reports):
        ran = [case for case in reported if not case.is_cached]
        cases += ran
        runners += [report.runner] * len(ran)
    stamps = list(dict.fromkeys(case.time for case in cases))
    position = {stamp: index for index, stamp in enumerate(stamps)}
    stamp_of_case = pa.array([position[case.time] for case in cases], pa.int32())
    dated = [_time_of_run(stamp, run) for stamp in stamps]
    columns = {
        "test_id": [case.test_id for case in cases],
        "variant": [_joined(run.variant, case.variant) if case.variant else run.variant for case in cases],
        "timestamp": pa.array([time for time, _ in dated], schema.field("timestamp").type).take(stamp_of_case),
        "time_source": pa.array([source for _, source in dated], pa.string()).take(stamp_of_case),
        "outcome": [case.outcome for case in cases],
        "occurrence": [case.occurrence for case in cases],
        "duration_s": [case.duration_s for case in cases],
        "message": [case.message for case in cases],
        "file": [case.file for case in cases],
        "runner": runners,
        "raw_name": [case.raw_name for case in cases],
    }
    arrays = [
        pa.array(columns[field.name], field.type)
        if field.name in columns
        else pa.repeat(pa.scalar(getattr(run, field.name), field.type), len(cases))
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _joined(of_run: str, of_report: str) -> str:
    return f"{of_run}/{of_report}" if of_run and of_run != of_report else of_report


def _time_of_run(stamp: datetime | None, run: RunMetadata) -> tuple[datetime, str]:
    """The time to store, and where it came from."""
    received = run.time if run.time.tzinfo else run.time.replace(tzinfo=UTC)
    if run.is_time_given:
        return received, "given"
    if stamp is None:
        return received, "upload"
    if stamp.tzinfo:
        return (stamp, "report") if _EARLIEST <= stamp <= received + _CLOCK_DRIFT else (received, "upload")
    # A time with no zone may be hours off, so it is the better guess only for a report that arrived long after it.
    stamp = stamp.replace(tzinfo=UTC)
    is_backfill = _EARLIEST <= stamp < received - _WIDEST_ZONE - _LONGEST_JOB
    return (stamp, "report_without_zone") if is_backfill else (received, "upload")
