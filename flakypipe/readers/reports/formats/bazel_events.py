"""Read Bazel's build events (`--build_event_json_file`). A test is a target, and its summary decides its verdict."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from flakypipe.core.identity import bazel_id
from flakypipe.core.outcomes import Outcome, fold
from flakypipe.readers.reports.json_text import Json, as_text, events
from flakypipe.readers.reports.report import Attempts, Case, Report, as_repetition
from flakypipe.readers.reports.values import from_milliseconds, parse_time, seconds

_EVENT = re.compile(
    r'^\{\s*"id":\s*\{\s*"(?:started|progress|pattern|targetConfigured|targetCompleted|testResult|testSummary)"',
    re.MULTILINE,
)
# The statuses go from worst to best, because an attempt takes the worst status of its shards.
_BY_STATUS = {
    "FAILED_TO_BUILD": Outcome.FAILED_TO_BUILD,
    "TIMEOUT": Outcome.ABORTED_BY_TOOL,
    "FAILED": Outcome.FAILED,
    "REMOTE_FAILURE": Outcome.INTERNAL_ERROR,
    "INCOMPLETE": Outcome.PENDING,
    "FLAKY": Outcome.FLAKY,
    "PASSED": Outcome.PASSED,
}
_SEVERITY = list(_BY_STATUS.values())
_BY_ABORT_REASON = {
    "LOADING_FAILURE": Outcome.FAILED_TO_BUILD,
    "ANALYSIS_FAILURE": Outcome.FAILED_TO_BUILD,
    "SKIPPED": Outcome.SKIPPED,
    "NO_ANALYZE": Outcome.SKIPPED,
    "NO_BUILD": Outcome.SKIPPED,
    "REMOTE_ENVIRONMENT_FAILURE": Outcome.INTERNAL_ERROR,
}


@dataclass
class _Target:
    """A target is one label in one configuration."""

    # Results are keyed by run, then by shard, then by attempt.
    results: dict[int, dict[int, dict[int, Case]]] = field(default_factory=lambda: defaultdict(dict))
    summary: Outcome | None = None
    outcome_if_not_run: Outcome | None = None
    message: str = ""

    def shard(self, key: Json) -> dict[int, Case]:
        return self.results[int(key.get("run", 1))].setdefault(int(key.get("shard", 1)), {})

    def attempts(self, label: str) -> Attempts:
        runs = [list(_across_shards(self.results[run])) for run in sorted(self.results)]
        # With --runs_per_test, one run that fails makes the summary a failure, unless flakes are being detected.
        if self.summary is not Outcome.FLAKY:
            runs = list(map(as_repetition, runs))
        ran = [case for run in runs for case in run]
        is_explained = any(case.is_final and case.outcome is self.summary for case in ran) and len(runs) > 1
        if ran and (is_explained or self.summary in (None, fold(case.outcome for case in ran))):
            return (
                sorted(ran, key=lambda case: case.outcome is Outcome.PASSED) if self.summary is Outcome.FLAKY else ran
            )
        outcome = self.summary
        if outcome in (None, Outcome.PENDING):
            outcome = self.outcome_if_not_run or outcome
        if outcome is None:
            return []
        agreeing = [case for case in ran if case.outcome is outcome]
        return agreeing or [replace(ran[-1], outcome=outcome) if ran else Case(label, outcome, message=self.message)]


def matches(head: str) -> bool:
    return bool(_EVENT.search(head))


def tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner, report.is_authoritative = "bazel", True
    targets: dict[str, dict[str, _Target]] = defaultdict(lambda: defaultdict(_Target))
    test_labels = set()
    mnemonics = {}
    is_finished, runs_tests, ending = False, True, ""
    for event in events(text, report):
        if isinstance(event, str) or not event.get("id"):
            continue
        kind, key = next(iter(event["id"].items()))
        label = bazel_id(as_text(key.get("label")))
        if kind == "started":
            runs_tests = event.get("started", {}).get("command") not in ("build", "run")
            report.started = parse_time(event.get("started", {}).get("startTimeMillis"))
        elif kind == "buildFinished":
            is_finished, ending = True, as_text(event.get("finished", {}).get("exitCode", {}).get("name"))
        elif kind == "configuration":
            mnemonics[key.get("id")] = as_text(event.get("configuration", {}).get("mnemonic"))
        elif kind == "targetConfigured":
            configured = event.get("configured", {})
            if runs_tests and ("testSize" in configured or configured.get("targetKind", "").endswith("_test rule")):
                test_labels.add(label)
        elif kind in ("targetCompleted", "testResult", "testSummary") and label and "aspect" not in key:
            _apply_event(targets[label][key.get("configuration", {}).get("id", "")], label, kind, event)
            if kind != "targetCompleted":
                test_labels.add(label)
    if not is_finished:
        report.mark_partial()
    has_failures = False
    for label, configurations in targets.items():
        for configuration, target in configurations.items():
            if label in test_labels:
                variant = mnemonics.get(configuration, "") if len(configurations) > 1 else ""
                attempts = [replace(case, variant=variant) for case in target.attempts(label)]
                has_failures |= any(case.is_final for case in as_repetition(attempts))
                yield attempts
            elif target.outcome_if_not_run is Outcome.FAILED_TO_BUILD:
                report.add_error(f"{label} did not build", target.message)
    if ending not in ("", "SUCCESS", "NO_TESTS_FOUND") and not (ending == "TESTS_FAILED" and has_failures):
        report.add_error(f"The build ended with {ending}")


def _apply_event(target: _Target, label: str, kind: str, event: Json) -> None:
    if "aborted" in event:
        if target.outcome_if_not_run in (None, Outcome.PENDING):
            target.outcome_if_not_run = _BY_ABORT_REASON.get(event["aborted"].get("reason"), Outcome.PENDING)
            target.message = as_text(event["aborted"].get("description"))
    elif kind == "testSummary":
        target.summary = _BY_STATUS.get(event.get(kind, {}).get("overallStatus"), Outcome.PENDING)
    elif kind == "testResult":
        key = event["id"][kind]
        target.shard(key)[int(key.get("attempt", 1))] = _result(label, event.get(kind, {}))
    elif (completed := event.get("completed", {})).get("success"):
        for child in event.get("children", ()):
            if "testResult" in child:
                target.shard(child["testResult"])  # Registering the shard shows if it never reports.
    else:
        target.outcome_if_not_run = Outcome.FAILED_TO_BUILD
        target.message = as_text(completed.get("failureDetail", {}).get("message"))


def _result(label: str, result: Json) -> Case:
    return Case(
        label,
        _BY_STATUS.get(as_text(result.get("status")), Outcome.PENDING),
        seconds(result.get("testAttemptDuration")) or from_milliseconds(result.get("testAttemptDurationMillis")),
        as_text(result.get("statusDetails")),
        time=parse_time(result.get("testAttemptStart") or result.get("testAttemptStartMillisEpoch")),
        is_cached=bool(result.get("cachedLocally") or result.get("executionInfo", {}).get("cachedRemotely")),
    )


def _across_shards(shards: dict[int, dict[int, Case]]) -> Iterator[Case]:
    """Yield the target's attempts. The nth is the worst of its shards' latest results up to attempt n."""
    latest: dict[int, Case] = {}
    for number in sorted({number for attempts in shards.values() for number in attempts}):
        fresh = {shard: attempts[number] for shard, attempts in shards.items() if number in attempts}
        latest |= fresh
        worst = min(latest.values(), key=lambda case: _SEVERITY.index(case.outcome))
        is_unproven = worst.outcome is Outcome.PASSED and len(latest) < len(shards)
        durations = [case.duration_s for case in fresh.values() if case.duration_s is not None]
        yield replace(
            worst,
            outcome=Outcome.PENDING if is_unproven else worst.outcome,
            duration_s=sum(durations) if durations else None,
            is_cached=all(case.is_cached for case in fresh.values()),
        )
