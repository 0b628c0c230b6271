"""Read Cucumber's two JSON formats: the messages (NDJSON), which show retries, and the older single document."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from flakypipe.core.identity import join_id
from flakypipe.core.outcomes import NO_FAILURE, Outcome
from flakypipe.readers.reports.json_text import Json, array, as_text, events
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import parse_time, seconds

_MESSAGE = re.compile(
    r'^\s?\{\s*"(?:meta"\s*:\s*\{[^\n]{0,2000}"protocolVersion"|gherkinDocument"|source"\s*:\s*\{\s*"(?:data|uri)")',
    re.MULTILINE,
)
_FEATURES = re.compile(r'^\s?\[\s*\{\s*"', re.MULTILINE)
_ELEMENTS = re.compile(r'"elements"\s*:\s*\[')
_NOT_FAILED = ("passed", "skipped", "untested")


def is_messages(head: str) -> bool:
    return bool(_MESSAGE.search(head))


def is_json(head: str) -> bool:
    has_scenarios = '"keyword"' in head or '"start_timestamp"' in head
    return bool(has_scenarios and _FEATURES.search(head) and _ELEMENTS.search(head))


def json_tests(text: str, report: Report) -> Iterator[Attempts]:
    """Read the single document. behave writes it too, with a status for each scenario and durations in seconds."""
    report.runner = "cucumber"
    features = array(text, report)
    for feature in features:
        elements = feature.get("elements", [])
        if report.problem and feature is features[-1]:
            elements = elements[:-1] if "name" in feature else []
        if "location" in feature:
            report.runner = "behave"
        file = as_text(feature.get("uri")) or as_text(feature.get("location")).rpartition(":")[0]
        # Cucumber for Ruby lists a scenario again when it retries it.
        attempts: dict[object, Attempts] = defaultdict(list)
        background: list[Json] = []
        for position, element in enumerate(elements):
            steps = [step for key in ("before", "steps", "after") for step in element.get(key, ())]
            steps += [hook for step in steps for key in ("before", "after") for hook in step.get(key, ())]
            if element.get("type") == "background":
                background = steps
            elif element.get("type") != "scenario_outline":  # Old versions list the outline before its rows.
                case = _scenario(feature, element, [*background, *steps], file)
                attempts[case.test_id, element.get("line", position)].append(case)
                background = []
        yield from attempts.values()


def _scenario(feature: Json, element: Json, steps: Sequence[Json], file: str) -> Case:
    results = [step["result"] for step in steps if "result" in step]
    statuses = [as_text(result["status"]) for result in (*results, element) if result.get("status")]
    name = as_text(element.get("name")).strip()
    group = as_text(feature.get("name")) or file
    if "location" in feature:  # behave puts the dotted file before the feature.
        group = f"{file.rpartition('features/')[2].removesuffix('.feature').replace('/', '.')}.{group}"
    case = Case(join_id(group, name), _outcome(statuses), file=file, id_parts=(f"{group}::", name))
    case.duration_s = sum(seconds(r.get("duration")) or 0 for r in results) / (1 if "location" in feature else 1e9)
    case.time = parse_time(element.get("start_timestamp"))
    return _with_messages(case, [(as_text(result.get("status")), result.get("error_message")) for result in results])


def message_tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner = "cucumber"
    # Messages refer to each other by id.
    names: dict[str, tuple[str, str]] = {}
    known: dict[str, Json] = {}
    results: dict[str, list[Json]] = defaultdict(list)
    attempts: dict[str, Attempts] = defaultdict(list)
    endings, runs = [], 0
    for event in events(text, report):
        for kind, body in event.items() if isinstance(event, dict) else ():
            if kind == "gherkinDocument" and (feature := body.get("feature")):
                names |= {key: (as_text(feature.get("name")), name) for key, name in _names_in(feature, ())}
            elif kind in ("pickle", "testCase", "testCaseStarted"):
                known[body["id"]] = body
            elif kind == "testStepFinished":
                results[body["testCaseStartedId"]].append(body["testStepResult"])
            elif kind == "testCaseFinished":
                start = known.pop(body["testCaseStartedId"])
                pickle = known[known[start["testCaseId"]]["pickleId"]]
                attempts[start["testCaseId"]].append(_attempt(pickle, names, start, results.pop(start["id"], [])))
            elif kind == "parseError":
                report.add_error("A feature file cannot be parsed", as_text(body.get("message")))
            elif kind == "testRunHookFinished" and body["result"]["status"].lower() not in _NOT_FAILED:
                report.add_error("A BeforeAll or AfterAll hook failed", as_text(body["result"].get("message")))
            elif kind == "testRunStarted":
                runs, report.started = runs + 1, report.started or _time(body)
            elif kind == "testRunFinished":
                endings.append(body)
    if len(endings) < max(runs, 1):
        report.mark_partial()
    has_failures = any(of_test[-1].outcome not in NO_FAILURE for of_test in attempts.values())
    for ending in endings:
        if ending.get("exception") or (ending.get("success") is False and not has_failures):
            report.add_error(
                "The run failed outside its scenarios", as_text(ending.get("exception", {}).get("message"))
            )
    return iter(attempts.values())


def _names_in(parent: Json, outer: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the id of each scenario and example row, with the name that Cucumber's JUnit formatter gives it."""
    for child in parent.get("children", ()):
        if rule := child.get("rule"):
            yield from _names_in(rule, (*outer, as_text(rule.get("name"))))
        elif scenario := child.get("scenario"):
            parts = (*outer, as_text(scenario.get("name")))
            yield scenario["id"], " - ".join(filter(None, parts))
            for table, examples in enumerate(scenario.get("examples", ()), 1):
                for number, row in enumerate(examples.get("tableBody", ()), 1):
                    name = " - ".join(filter(None, (*parts, as_text(examples.get("name")), f"#{table}.{number}")))
                    yield row["id"], name


def _attempt(pickle: Json, names: dict[str, tuple[str, str]], start: Json, results: Sequence[Json]) -> Case:
    own_name, file, nodes = as_text(pickle.get("name")), as_text(pickle.get("uri")), pickle["astNodeIds"]
    feature, name = names.get(nodes[-1], ("", own_name))
    if len(nodes) > 1 and nodes[0] in names and not names[nodes[0]][1].endswith(own_name):
        name = f"{name}: {own_name}"  # The outline's name has placeholders.
    case = Case(join_id(feature or file, name), _outcome([r["status"] for r in results]), file=file, time=_time(start))
    case.duration_s = sum(_seconds(result.get("duration", {})) for result in results)
    if name != own_name:
        # Older JUnit formatters spell rules and examples in other ways.
        case.id_parts = (f"{feature}::", own_name)
    return _with_messages(case, [(result["status"], result.get("message")) for result in results])


def _outcome(statuses: Sequence[str]) -> Outcome:
    """An undefined, pending or ambiguous step fails the scenario, as it does in Cucumber's JUnit report."""
    seen = {status.lower() for status in statuses}
    if seen.difference(_NOT_FAILED):
        return Outcome.FAILED
    return Outcome.PASSED if seen <= {"passed"} else Outcome.SKIPPED


def _with_messages(case: Case, steps: Sequence[tuple[str, object]]) -> Case:
    messages = [
        "\n".join(map(as_text, message))
        if isinstance(message, list)
        else as_text(message) or f"A step is {status.lower()}."
        for status, message in steps
        if status.lower() not in _NOT_FAILED
    ]
    case.message, case.further_messages = next(iter(messages), ""), tuple(messages[1:])
    return case


def _seconds(span: Json) -> float:
    return (seconds(span.get("seconds")) or 0) + (seconds(span.get("nanos")) or 0) / 1e9


def _time(message: Json) -> datetime | None:
    return parse_time(_seconds(message.get("timestamp", {})))
