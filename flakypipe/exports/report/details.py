"""What the page's script shows when a test is opened."""

from flakypipe.config.uses import ReportingSettings
from flakypipe.core.outcomes import CONTRADICT_A_PASS, MARKS, Outcome
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import counted
from flakypipe.exports.report.scan import Row
from flakypipe.exports.report.wording import address, day, duration, masked, percent, shown

_RUNS_SHOWN = 3
_UNTROUBLED = (MARKS[Outcome.PASSED], MARKS[Outcome.SKIPPED])


def details_of(test: Row, events: list[Row], settings: ReportingSettings) -> Row:
    return {
        "anchor": test["anchor"],
        "name": shown(test["test_id"], 1000),
        "variant": shown(test["variant"]),
        "status": test["status"],
        "isQuarantined": test["held_since"] is not None,
        "owners": list(map(shown, test["owners"])),
        "reason": masked(test["reason"] or "By the transition rule.", 600),
        "facts": [(name, value) for name, value in _facts(test) if value],
        "strip": test["strip"],
        "events": [_event(event, settings) for event in events],
    }


def _facts(test: Row) -> list[tuple[str, str | None]]:
    label = f"{test['rule_label'].replace('_', ' ')}, with {counted(test['transitions'], 'transition')}"
    in_step = f", in step with {counted(test['cluster_size'] - 1, 'other test')}" if test["cluster_size"] > 1 else ""
    rate = cost = None
    if test["flakes"]:
        low, high = percent(test["flake_rate_low"]), percent(test["flake_rate_high"])
        rate = f"{percent(test['flake_rate'])} (95% interval {low} to {high})"
        cost = f"{counted(test['red_runs'], 'run')} turned red"
        cost += f", {duration(test['rerun_s'])} of reruns" if test["rerun_s"] else ""
    return [
        ("Flake rate", rate),
        ("Cost", cost),
        ("Quarantine", test["held_since"] and f"Since {day(test['held_since'])}. {shown(test['held_because'])}"),
        ("Rule label", label + in_step),
        ("Owners", shown(" ".join(test["owners"]))),
        ("File", shown(test["file"])),
        ("Usual duration", test["mean_duration_s"] and duration(test["mean_duration_s"])),
        ("Name", "Distinct jobs or tests share it, so it needs a variant." if test["has_collision"] else None),
    ]


def _event(event: Row, settings: ReportingSettings) -> Row:
    def commit(name: str) -> tuple[str, str | None]:
        return shown(name[:12]), address(settings.commit_url, commit=name)

    links = [("commit", *commit(event["commit"]))]
    for kind, run in _runs(event)[:_RUNS_SHOWN]:
        url = address(settings.run_url, run_id=run, commit=event["commit"])
        if run or url:
            links.append((kind, shown(run, 40) or "CI", url))
    if event["cause"] == "breakage" and event["culprit"]:
        links.append(("likeliest culprit", *commit(event["culprit"])))
    if event["fixed_commit"]:
        links.append(("passed again on", *commit(event["fixed_commit"])))
    return {
        "day": day(event["time"]),
        "cause": event["cause"],
        "reason": masked(event["reason"] or _course(event), 600),
        "message": shown(mask_text(event["message"]).strip().partition("\n")[0].rstrip(), 200),
        "links": links,
    }


def _runs(event: Row) -> list[tuple[str, str]]:
    """The runs in which an attempt went wrong come first."""
    attempts = list(zip(event["attempts"], event["run_ids"], strict=False))
    troubled = dict.fromkeys(run for mark, run in attempts if mark not in _UNTROUBLED)
    others = dict.fromkeys(run for mark, run in attempts if mark == MARKS[Outcome.PASSED] and run not in troubled)
    return [*(("run", run) for run in troubled), *(("passed in run", run) for run in others)]


def _course(event: Row) -> str:
    if event["verdict"] != Outcome.FLAKY:
        return f"It neither passed nor failed: {event['verdict'].lower().replace('_', ' ')}."
    passes = sum(event["attempts"].count(MARKS[each]) for each in (Outcome.PASSED, Outcome.FLAKY))
    failures = sum(event["attempts"].count(MARKS[each]) for each in (*CONTRADICT_A_PASS, Outcome.FLAKY))
    return f"It failed {counted(failures, 'time')} and passed {counted(passes, 'time')} on this commit."
