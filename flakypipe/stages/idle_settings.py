"""Tell of entries of settings that apply to nothing. Most are mistyped, and would otherwise fail in silence."""

from flakypipe.analysis.quarantine import listed_among
from flakypipe.config import Settings
from flakypipe.tables.judged import RULE_TESTS
from flakypipe.tables.store import SETTING_MATCHES
from flakypipe.warehouse import Draft

_ENTRIES_SHOWN = 3


def note_idle_settings(draft: Draft, settings: Settings) -> None:
    matched = {(row["setting"], row["entry"]) for row in draft.read(SETTING_MATCHES).to_pylist()}
    for name, what in (("aliases", "no test"), ("infrastructure_patterns", "no failure")):
        _note(draft, name, [entry for entry in getattr(settings, name) if (name, entry) not in matched], what)
    tests = draft.read(RULE_TESTS, ["test_id"])
    for name in ("quarantine_force", "quarantine_forbid"):
        idle = [entry for entry in getattr(settings, name) if not listed_among(tests, [entry]).any()]
        _note(draft, name, idle, "no test of the window")


def _note(draft: Draft, setting: str, entries: list[str], what: str) -> None:
    if entries:
        more = f" and {len(entries) - _ENTRIES_SHOWN:,} more" if entries[_ENTRIES_SHOWN:] else ""
        draft.note(f"In the setting {setting}, {what} matches {', '.join(entries[:_ENTRIES_SHOWN])}{more}.")
