"""The text of `flakypipe explain`."""

from collections.abc import Iterator
from itertools import chain

from flakypipe.core.outcomes import MARKS, Outcome
from flakypipe.core.text import counted
from flakypipe.history.record import Record, Row
from flakypipe.warehouse.release import Release

_MARKS_PER_LINE = 100
_FAILURES_SHOWN, _SIGNATURES_SHOWN = 5, 3
_COMMIT_CHARS = 12


def explain(records: list[Record], release: Release, last: int) -> Iterator[str]:
    for record in records:
        yield record.test_id + (f" [{record.variant}]" if record.variant else "")
        sections = (_standing(record, release), _strip(record, last), _failures(record), _messages(record))
        yield from (f"  {line}" for line in chain(*sections))
        yield ""
    shown = {verdict for record in records for _, verdict in record.verdicts[-last:]}
    legend = ", ".join(f"{MARKS[each]} {each.lower().replace('_', ' ')}" for each in Outcome if each in shown)
    yield f"As of {release.as_of}. Marks, oldest first: {legend}."


def _standing(record: Record, release: Release) -> Iterator[str]:
    test = record.standing
    if test is None:
        yield f"No result in the last {counted(release.window_days, 'day')}, so no status."
        return
    if test["status"]:
        yield f"Status      {test['status']}. {test['reason']}"
        interval = f"{test['flake_rate_low']:.1%} to {test['flake_rate_high']:.1%}"
        yield f"Flake rate  {test['flake_rate']:.1%} (95% interval {interval})"
        yield f"Cost        {counted(test['red_runs'], 'run')} turned red, {test['rerun_s']:,.0f} s of reruns"
    yield f"Rule label  {test['rule_label']}, with {counted(test['transitions'], 'transition')} in the window"
    if held := record.quarantine:
        yield f"Quarantine  since {held['since']}. {held['reason']}"
    if step := record.next_run:
        variant = f" [{step['variant']}]" if step["variant"] else ""
        yield f"Run next    {step['test_id']}{variant} on {step['commit']}, to narrow {step['suspects']:,} suspects"


def _strip(record: Record, last: int) -> Iterator[str]:
    shown = record.verdicts[-last:]
    part = f"the last {last:,} of " if len(record.verdicts) > last else ""
    yield f"History     {part}{counted(len(record.verdicts), 'verdict')}"
    for start in range(0, len(shown), _MARKS_PER_LINE):
        line = shown[start : start + _MARKS_PER_LINE]
        yield f"  {line[0][0]:%Y-%m-%d}  {''.join(MARKS[verdict] for _, verdict in line)}"


def _failures(record: Record) -> Iterator[str]:
    if record.failures:
        yield f"Failures    {len(record.failures):,}, newest first"
    for failure in record.failures[:_FAILURES_SHOWN]:
        commit = failure["first_failed_commit"][:_COMMIT_CHARS]
        yield f"  {failure['first_failed_at']:%Y-%m-%d}  {commit}  {_call(failure)}"
        yield f"              {failure['reason']}"


def _call(failure: Row) -> str:
    culprit = f", likeliest culprit {failure['culprit'][:_COMMIT_CHARS]}" if failure["breakage_id"] else ""
    return f"{failure['cause']} (p_breakage {failure['p_breakage']:.2f}){culprit}"


def _messages(record: Record) -> Iterator[str]:
    if record.signatures:
        yield "Flake messages"
    for row in record.signatures[:_SIGNATURES_SHOWN]:
        yield f"  {row['flakes']:>10,}  {row['signature']}" + (f" (hint: {row['hint']})" if row["hint"] else "")
