"""Build the details that the page's script shows when a reader opens a test."""

from collections.abc import Sequence

from flakypipe.config import Settings
from flakypipe.core.hashes import short
from flakypipe.core.marks import Mark
from flakypipe.core.outcomes import CONTRADICT_A_PASS, LETTERS, Outcome
from flakypipe.core.text import counted, duration
from flakypipe.exports.report.formatting import day, masked, percent, shown
from flakypipe.exports.report.histories import Histories
from flakypipe.exports.report.listing import STATUSES
from flakypipe.history.breakages import troubled_runs
from flakypipe.history.causes import Causes
from flakypipe.history.formatting import format_cost, format_mark
from flakypipe.tables.declaration import Row

_RUNS_SHOWN, _VARIANTS_SHOWN, _MARKS_SHOWN = 3, 40, 5


def details_of(test: Row, histories: Histories, marks: Sequence[Mark], causes: Causes, settings: Settings) -> Row:
    own_marks = [mark for mark in marks if mark.test_id == test["test_id"]][:_MARKS_SHOWN]
    facts = [
        ("Owners", shown(" ".join(test["owners"]))),
        ("File", shown(test["file"])),
        *((name, masked(text)) for name, text in causes.of(test["test_id"], settings)),
        *((f"Mark of {day(mark.marked_at)}", shown(format_mark(mark))) for mark in own_marks),
    ]
    return {
        "name": shown(test["test_id"]),
        "status": test["status"],
        "filters": [name for name in (*STATUSES, "quarantined", "all") if test[name]],
        "owners": list(map(shown, test["owners"])),
        "facts": [(name, value) for name, value in facts if value],
        "strip": test["strip"],
        "variants": [_variant(row, test, histories) for row in test["variants"][:_VARIANTS_SHOWN]],
        "variantCount": test["all"],
        "events": [_event(event, settings) for event in histories.events[test["test_id"]]],
    }


def _variant(row: Row, test: Row, histories: Histories) -> Row:
    strip = histories.strip([row["key"]])
    reason = masked(row["reason"] or "By the transition rule.")
    is_plain = (
        row["status"] == "healthy" and not row["transitions"] and not row["quarantined_since"] and test["all"] > 1
    )
    return {
        "name": shown(row["variant"]),
        "status": row["status"],
        "reason": f"It no longer runs, and was broken when it last did. {reason}"
        if row["status"] == "stopped"
        else reason,
        "facts": [] if is_plain else [(name, value) for name, value in _facts(row) if value],
        **({"strip": strip} if strip != test["strip"] else {}),
    }


def _facts(test: Row) -> list[tuple[str, str | None]]:
    label = f"{test['rule_label'].replace('_', ' ')}, with {counted(test['transitions'], 'transition')}"
    others = test["cluster_size"] - 1
    in_step = f", in step with {counted(others, 'other')} (counting each variant)" if others > 0 else ""
    rate = cost = None
    if test["flakes"]:
        low, high = percent(test["flake_rate_low"]), percent(test["flake_rate_high"])
        rate = f"{percent(test['flake_rate'])} (95% interval {low} to {high})"
        cost = format_cost(test["red_runs"], test["rerun_s"])
    since = test["quarantined_since"]
    return [
        ("Flake rate", rate),
        ("Cost", cost),
        ("Quarantine", since and f"Since {day(since)}. {shown(test['quarantine_reason'])}"),
        ("Rule label", label + in_step),
        ("Usual duration", test["mean_duration_s"] and duration(test["mean_duration_s"])),
        ("Name", "Distinct jobs or tests share it, so it needs a variant." if test["has_collision"] else None),
    ]


def _event(event: Row, settings: Settings) -> Row:
    def commit(name: str) -> tuple[str, str | None]:
        return shown(short(name)), settings.commit_link(name)

    links = [("commit", *commit(event["commit"]))]
    for kind, run in _runs(event)[:_RUNS_SHOWN]:
        url = settings.run_link(run, event["commit"])
        if run or url:
            links.append((kind, shown(run) or "CI", url))
    if event["breakage_id"] and event["culprit"]:
        links.append(("likeliest culprit", *commit(event["culprit"])))
    if event["fixed_commit"]:
        links.append(("passed again on", *commit(event["fixed_commit"])))
    return {
        "day": day(event["time"]),
        "variant": shown(event["variant"]),
        "cause": event["cause"],
        "reason": masked(event["reason"] or _what_happened(event)),
        "message": masked(event["message"]) if settings.publish_messages else "",
        "links": links,
    }


def _runs(event: Row) -> list[tuple[str, str]]:
    """Return the event's runs with their labels. The runs in which an attempt went wrong come first."""
    troubled, attempts = troubled_runs(event), zip(event["attempts"], event["run_ids"], strict=False)
    others = dict.fromkeys(run for letter, run in attempts if letter == LETTERS[Outcome.PASSED] and run not in troubled)
    return [*(("run", run) for run in troubled), *(("passed in run", run) for run in others)]


def _what_happened(event: Row) -> str:
    if event["verdict"] != Outcome.FLAKY:
        return f"It neither passed nor failed: {event['verdict'].lower().replace('_', ' ')}."
    passes = sum(event["attempts"].count(LETTERS[each]) for each in (Outcome.PASSED, Outcome.FLAKY))
    failures = sum(event["attempts"].count(LETTERS[each]) for each in (*CONTRADICT_A_PASS, Outcome.FLAKY))
    return f"It failed {counted(failures, 'time')} and passed {counted(passes, 'time')} on this commit."
