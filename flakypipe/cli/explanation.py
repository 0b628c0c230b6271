"""Build the text and the JSON that `flakypipe explain` prints."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.ci.marking import current_marks, published_marks
from flakypipe.cli.output import notice
from flakypipe.config import Settings
from flakypipe.core.arrow import texts
from flakypipe.core.hashes import short
from flakypipe.core.marks import Kind, Mark, mute_of
from flakypipe.core.outcomes import LETTERS, Outcome
from flakypipe.core.privacy import mask_id
from flakypipe.core.text import counted, counted_tests, named
from flakypipe.errors import ConfigError, StorageError
from flakypipe.history.breakages import Breakage, Breakages, keys_of, running_tests, troubled_runs
from flakypipe.history.causes import Causes
from flakypipe.history.formatting import format_breakage, format_cost, format_mark, listed, message_of
from flakypipe.history.owners import Owners
from flakypipe.history.record import Record
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import Row
from flakypipe.warehouse.release import Release

_LETTERS_PER_LINE = 100
_FAILURES_SHOWN, _SIGNATURES_SHOWN = 5, 3
_BREAKAGES_SHOWN, _MARKS_SHOWN, _MESSAGE_LINES = 3, 5, 40


def _context(
    timeline: Timeline, records: list[Record], settings: Settings
) -> tuple[pa.Array, list[Mark], list[Breakage]]:
    """Return the tests that still run, the marks, and the test's latest breakages."""
    snapshot, test_id = timeline.snapshot, records[0].test_id
    running = running_tests(snapshot)
    try:
        marks = current_marks(settings, snapshot, notice)
    except StorageError as error:
        notice(f"Marks made since the last run are left out. {error}")
        marks = published_marks(snapshot)
    breakages = Breakages(timeline, running)
    own = sorted(breakages.all(test_id), key=lambda each: (each.state == "open", each.began_at), reverse=True)
    asked = texts([f"{test_id}\0{record.variant}" for record in records])
    own = [each for each in own if pc.any(pc.is_in(keys_of(each.failures), asked)).as_py()][:_BREAKAGES_SHOWN]
    breakages.describe(own)
    return running, marks, own


def as_json(timeline: Timeline, records: list[Record], settings: Settings, last: int) -> Row:
    _, marks, breakages = _context(timeline, records, settings)

    def latest(record: Record) -> Row | None:
        if not record.last_message:
            return None
        time, commit, verdict = record.last_message
        message = "\n".join(line[2:] for line in message_of(verdict["message"], settings, _MESSAGE_LINES))
        return {"time": time, "commit": commit, "message": message, "run_ids": troubled_runs(verdict)}

    variants = [
        (record.status_row or {"variant": record.variant, "status": None})
        | {
            "verdicts": [verdict for _, verdict in record.verdicts[-last:]],
            "last_failure": latest(record),
            "marks": [vars(mark) for mark in marks if mark.covers(record.test_id, record.variant)],
            **{name: getattr(record, name) for name in ("quarantine", "failures", "signatures", "next_run")},
        }
        for record in records
    ]
    described = [
        {name: getattr(each, name) for name in ("state", "began_at", "first_commit", "fixed_commit", "is_from_outside")}
        | {"breakage_id": each.name, "tests": each.size[0], "suspects": list(map(vars, each.suspects))}
        for each in breakages
    ]
    test_id, causes = records[0].test_id, Causes(timeline.snapshot)
    return {
        "test_id": test_id,
        "as_of": timeline.snapshot.release.as_of,
        "variants": variants,
        "breakages": described,
        "diagnoses": list(map(vars, causes.found[test_id])),
        "onset": causes.onsets[test_id],
    }


def explain(timeline: Timeline, records: list[Record], settings: Settings, last: int) -> Iterator[str]:
    release, test_id = timeline.snapshot.release, records[0].test_id
    running, marks, own = _context(timeline, records, settings)
    quoted = {(each.example.test_id, each.example.variant, each.example.message) for each in own if each.example}
    for record in records:
        yield named(record.test_id, record.variant)
        still_runs = pc.is_in(texts([f"{test_id}\0{record.variant}"]), running)[0].as_py()
        sections = (
            _status(record, release, still_runs),
            _owners_and_marks(record, marks, timeline, settings),
            _strip(record, last),
            _failures(record),
            _last_message(record, settings, quoted),
            _flake_messages(record),
        )
        yield from (f"  {line}" for line in chain(*sections))
        yield ""
    for name, text in (causes := Causes(timeline.snapshot).of(test_id, settings)):
        yield from f"{name}: {text}".splitlines()
    yield from [""] * bool(causes)
    for breakage in own:
        yield from _breakage(breakage, settings)
    shown = {verdict for record in records for _, verdict in record.verdicts[-last:]}
    legend = ", ".join(f"{LETTERS[each]} {each.lower().replace('_', ' ')}" for each in Outcome if each in shown)
    yield f"As of {release.as_of}. Verdicts, oldest first: {legend}."


def _status(record: Record, release: Release, still_runs: bool) -> Iterator[str]:
    test = record.status_row
    if test is None:
        yield f"No result in the last {counted(release.window_days, 'day')}, so no status."
        return
    if test["status"]:
        yield f"Status      {test['status']}. {test['reason']}"
        if test["status"] == "broken" and not still_runs:
            yield "            It no longer runs."
        interval = f"{test['flake_rate_low']:.1%} to {test['flake_rate_high']:.1%}"
        yield f"Flake rate  {test['flake_rate']:.1%} (95% interval {interval})"
        yield f"Cost        {format_cost(test['red_runs'], test['rerun_s'])}"
    yield f"Rule label  {test['rule_label']}, with {counted(test['transitions'], 'transition')} in the window"
    if quarantine := record.quarantine:
        yield f"Quarantine  since {quarantine['since']}. {quarantine['reason']}"
    if run := record.next_run:
        name = named(run["test_id"], run["variant"])
        yield f"Run next    {name} on {run['commit']}, to narrow {run['suspects']:,} suspects"


def _owners_and_marks(record: Record, marks: list[Mark], timeline: Timeline, settings: Settings) -> Iterator[str]:
    if settings.codeowners:
        test = record.status_row or {}
        try:
            owners = Owners(settings.codeowners, timeline.snapshot).of(
                record.test_id, test.get("file"), test.get("runner")
            )
            yield f"Owners      {' '.join(owners) or 'none'}"
        except (ConfigError, StorageError) as error:
            yield f"Owners      unknown. {error}"
    own = sorted((mark for mark in marks if mark.covers(record.test_id, record.variant)), key=lambda it: it.marked_at)
    mute = mute_of(own, record.test_id, record.variant, datetime.now(UTC))
    for mark in own[::-1][:_MARKS_SHOWN]:
        ended = " (ended)" if mark.kind == Kind.MUTED and mark != mute else ""
        yield f"Mark        {mark.marked_at:%Y-%m-%d}  {format_mark(mark)}{ended}"


def _strip(record: Record, last: int) -> Iterator[str]:
    shown = record.verdicts[-last:]
    part = f"the last {last:,} of " if len(record.verdicts) > last else ""
    yield f"History     {part}{counted(len(record.verdicts), 'verdict')}"
    for start in range(0, len(shown), _LETTERS_PER_LINE):
        line = shown[start : start + _LETTERS_PER_LINE]
        yield f"  {line[0][0]:%Y-%m-%d}  {''.join(LETTERS[verdict] for _, verdict in line)}"


def _failures(record: Record) -> Iterator[str]:
    if record.failures:
        yield f"Failures    {len(record.failures):,}, newest first"
    for failure in record.failures[:_FAILURES_SHOWN]:
        commit = short(failure["first_failed_commit"])
        yield f"  {failure['first_failed_at']:%Y-%m-%d}  {commit}  {_format_cause(failure)}"
        yield f"              {failure['reason']}"


def _format_cause(failure: Row) -> str:
    culprit = f", likeliest culprit {short(failure['culprit'])}" if failure["breakage_id"] else ""
    return f"{failure['cause']} (p_breakage {failure['p_breakage']:.2f}){culprit}"


def _last_message(record: Record, settings: Settings, quoted: set[tuple[str, str, str]]) -> Iterator[str]:
    if record.last_message:
        time, commit, verdict = record.last_message
        lines = message_of(verdict["message"], settings, _MESSAGE_LINES)
        if lines and (record.test_id, record.variant, verdict["message"]) not in quoted:
            runs = (f", run {settings.run_link(run, commit) or run}" for run in troubled_runs(verdict)[:1] if run)
            yield from (f"Message     {time:%Y-%m-%d}, commit {short(commit)}{''.join(runs)}", *lines)


def _breakage(breakage: Breakage, settings: Settings) -> Iterator[str]:
    state = f"fixed by {short(breakage.fixed_commit)}" if breakage.fixed_commit else breakage.state
    names = list(map(mask_id, breakage.test_ids))
    yield f"Breakage of {breakage.began_at:%Y-%m-%d}, {state}. It broke {counted_tests(*breakage.size)}:"
    yield from (f"  {line}" for line in chain(listed(names), format_breakage(breakage, settings, _MESSAGE_LINES)))
    yield ""


def _flake_messages(record: Record) -> Iterator[str]:
    if record.signatures:
        yield "Flake messages"
    for row in record.signatures[:_SIGNATURES_SHOWN]:
        yield f"  {row['flakes']:>10,}  {row['signature']}" + (f" (hint: {row['hint']})" if row["hint"] else "")
