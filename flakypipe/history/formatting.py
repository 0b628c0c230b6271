"""Format breakages, failures, onsets and marks as lines of plain text."""

from collections.abc import Iterator, Sequence

from flakypipe.config import Settings
from flakypipe.core.marks import Mark
from flakypipe.core.privacy import mask_text
from flakypipe.core.signatures import is_withheld
from flakypipe.core.text import counted, duration, named
from flakypipe.history.breakages import Breakage, Suspect, troubled_runs
from flakypipe.tables.declaration import Row

_NAMES_SHOWN, _SUSPECTS_SHOWN, _RUNS_SHOWN, _LONGEST_LINE = 5, 3, 3, 500


def listed(names: Sequence[str], most: int = _NAMES_SHOWN) -> Iterator[str]:
    yield from (f"  {name}" for name in names[:most])
    if names[most:]:
        yield f"  and {len(names) - most:,} more"


def message_of(message: str, settings: Settings, most: int) -> list[str]:
    """Return the first lines of a message, masked and indented, or no lines if messages are not published."""
    if not settings.publish_messages or is_withheld(message):
        return []
    lines = (line.rstrip().expandtabs(4) for line in mask_text(message).splitlines() if line.strip())
    return list(listed([line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE) for line in lines], most))


def format_breakage(breakage: Breakage, settings: Settings, message_lines: int) -> Iterator[str]:
    example = breakage.example
    if example and (lines := message_of(example.message, settings, message_lines)):
        yield f"Message of {named(example.test_id, example.variant)}:"
        yield from lines
    if breakage.is_from_outside:
        yield "No commit is suspected: the cause lies outside the repository."
    elif breakage.suspects:
        yield "Suspects, with their share of the blame:"
        yield from listed([_suspect(each, settings) for each in breakage.suspects], _SUSPECTS_SHOWN)
    if runs := breakage.runs:
        yield "Failing runs:"
        yield from listed([settings.run_link(run, commit) or run for run, commit in runs], _RUNS_SHOWN)


def _suspect(suspect: Suspect, settings: Settings) -> str:
    request = f"#{suspect.pull_request}" if suspect.pull_request else ""
    link = settings.pull_request_link(suspect.pull_request) or settings.commit_link(suspect.commit)
    return " ".join(filter(None, [f"{suspect.blame:.0%}", suspect.commit, suspect.title or request, link]))


def format_failure(verdict: Row, commit: str, settings: Settings) -> Iterator[str]:
    """Yield the start of a verdict's message, and a run in which the test failed."""
    if lines := message_of(verdict["message"] or "", settings, 3):
        yield from ("Message:", *lines)
    for run in filter(None, troubled_runs(verdict)[:1]):
        yield f"Run: {settings.run_link(run, commit) or run}"


def format_cost(red_runs: int, rerun_s: float | None) -> str:
    """Describe the red runs and the rerun time. A time of zero means that it is unknown, so it is left out."""
    return f"{counted(red_runs, 'run')} turned red" + (f", {duration(rerun_s)} of reruns" if rerun_s else "")


def format_onset(rows: Sequence[Row], settings: Settings) -> Iterator[str]:
    """Yield the rise in a test's flake rate and the suspects, from the test's rows in `flake_onsets`."""
    yield f"Its flake rate rose from {rows[0]['rate_before']:.1%} to {rows[0]['rate_after']:.1%}. Suspects:"
    suspects = sorted(
        (Suspect(row["commit"], row["blame"], "", None) for row in rows), key=lambda it: (-it.blame, it.commit)
    )
    yield from listed([_suspect(each, settings) for each in suspects], _SUSPECTS_SHOWN)


def format_mark(mark: Mark) -> str:
    what = {
        "muted": f"Muted until {mark.expires_at or mark.marked_at:%Y-%m-%d %H:%M}",
        "unmuted": "Unmuted",
        "fixed": "Marked as fixed",
        "outage": f"Run {mark.run_id} marked as an outage",
        "culprit": f"Commit {mark.commit} named as the culprit",
    }
    return f"{what.get(mark.kind, mark.kind)}{f' on {mark.variant}' if mark.variant else ''}: {mask_text(mark.reason)}"
