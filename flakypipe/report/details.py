"""What the page's script shows when a test is opened."""

from flakypipe.config.reporting import ReportingSettings
from flakypipe.model.outcomes import MARKS, Outcome
from flakypipe.model.text import counted
from flakypipe.report.scan import Row
from flakypipe.report.wording import address, day, duration, percent, shown

_RUNS_SHOWN, _ATTEMPTS_SHOWN = 4, 8
_OUTCOME_OF = {mark: outcome.lower().replace("_", " ") for outcome, mark in MARKS.items()}


def details_of(test: Row, events: list[Row], settings: ReportingSettings) -> Row:
    return {
        "anchor": test["anchor"],
        "name": shown(test["test_id"], 1000),
        "variant": shown(test["variant"]),
        "status": test["status"],
        "isQuarantined": test["held_since"] is not None,
        "owners": list(map(shown, test["owners"])),
        "reason": shown(test["reason"] or "By the transition rule.", 600),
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
        cost = f"{counted(test['red_runs'], 'run')} turned red, {duration(test['rerun_s'])} of reruns"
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

    runs = [
        (shown(run, 40) or "of this commit", address(settings.run_url, run_id=run, commit=event["commit"]))
        for run in list(dict.fromkeys(event["run_ids"]))[:_RUNS_SHOWN]
    ]
    links = [("commit", *commit(event["commit"]))]
    links += [("run", name, url) for name, url in runs if url or any(event["run_ids"])]
    if event["cause"] == "breakage" and event["culprit"]:
        links.append(("likeliest culprit", *commit(event["culprit"])))
    if event["fixed_commit"]:
        links.append(("passed again on", *commit(event["fixed_commit"])))
    return {
        "day": day(event["time"]),
        "cause": event["cause"],
        "reason": shown(event["reason"] or _course(event), 600),
        "message": shown(event["message"].strip().partition("\n")[0].rstrip(), 200),
        "links": links,
    }


def _course(event: Row) -> str:
    attempts = [_OUTCOME_OF[mark] for mark in event["attempts"][:_ATTEMPTS_SHOWN]]
    more = ", …" if len(event["attempts"]) > _ATTEMPTS_SHOWN else "."
    lead = "It both failed and passed on this commit" if event["verdict"] == Outcome.FLAKY else "It gave no verdict"
    return f"{lead}: {', '.join(attempts)}{more}"
