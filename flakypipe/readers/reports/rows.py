"""Turn reports into rows of the results table."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from flakypipe.core.identity import joined_variant
from flakypipe.core.outcomes import NO_FAILURE
from flakypipe.core.run import RunMetadata
from flakypipe.readers.reports.report import EARLIEST_IN_REPORT, Case, Report
from flakypipe.readers.reports.retries import reconciled
from flakypipe.readers.reports.values import in_utc
from flakypipe.tables.inputs import RESULTS

_CLOCK_DRIFT = timedelta(minutes=10)
_WIDEST_ZONE = timedelta(hours=14)
_LONGEST_JOB = timedelta(hours=10)


def new_attempts(reports: Iterable[Report], run: RunMetadata) -> list[tuple[str, Case]]:
    """Return each attempt that really ran, with its runner, given all the reports of a run."""
    cases_by_report = reconciled(reports)
    began = _earliest_start([report for report, _ in cases_by_report], run)
    return [
        (report.runner, case)
        for report, cases in cases_by_report
        for case in cases
        if not case.is_cached and not (report.runner == "gradle" and _is_restored(case, began))
    ]


def rows_of(attempts: Sequence[tuple[str, Case]], run: RunMetadata) -> pa.Table:
    schema = RESULTS.schema
    runners, cases = [runner for runner, _ in attempts], [case for _, case in attempts]
    stamps = list(dict.fromkeys(case.time for case in cases))
    position = {stamp: index for index, stamp in enumerate(stamps)}
    stamp_of_case = pa.array([position[case.time] for case in cases], pa.int32())
    dated = [_time_of_run(stamp, run) for stamp in stamps]
    columns = {
        "test_id": [case.test_id for case in cases],
        "variant": [joined_variant(run.variant, case.variant) for case in cases],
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


def _earliest_start(reports: Sequence[Report], run: RunMetadata) -> datetime:
    """Return the earliest time that a test of this run can have begun. The upload may be a much later backfill."""
    stamps = {case.time for report in reports if report.runner == "gradle" for case in report.cases if case.time}
    possible = [stamp for stamp in map(in_utc, stamps) if stamp <= in_utc(run.time) + _WIDEST_ZONE]
    began = max([EARLIEST_IN_REPORT, *possible, *([in_utc(run.time)] * run.is_time_given)]) - _LONGEST_JOB
    if run.committed_at and run.committed_at <= in_utc(run.time):
        return max(began, run.committed_at - _CLOCK_DRIFT)
    return began


def _is_restored(case: Case, began: datetime) -> bool:
    """Say whether Gradle restored the case from its cache. Only its time shows that, and is UTC if it has no zone."""
    return case.outcome in NO_FAILURE and case.time is not None and EARLIEST_IN_REPORT <= in_utc(case.time) < began


def _time_of_run(stamp: datetime | None, run: RunMetadata) -> tuple[datetime, str]:
    """Return the time to store, and where it came from."""
    received = in_utc(run.time)
    if run.is_time_given:
        return received, "given"
    if stamp is None:
        return received, "upload"
    if stamp.tzinfo:
        return (stamp, "report") if EARLIEST_IN_REPORT <= stamp <= received + _CLOCK_DRIFT else (received, "upload")
    # A time with no zone may be hours off, so it is the better guess only for a report that arrived long after it.
    stamp = stamp.replace(tzinfo=UTC)
    is_backfill = EARLIEST_IN_REPORT <= stamp < received - _WIDEST_ZONE - _LONGEST_JOB
    return (stamp, "report_without_zone") if is_backfill else (received, "upload")
