"""Read Allure results, a folder with a JSON file for each attempt. Tests get the ids of their runner's JUnit XML."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from flakypipe.core.identity import SCRIPT_FILE, TITLE_SEPARATOR, join_id, method_id, playwright_id, pytest_test_id
from flakypipe.core.outcomes import Outcome
from flakypipe.readers.reports.json_text import Json, as_text, document
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import from_milliseconds, parse_time, seconds

FORMAT = "allure"

_RESULT_KEY = re.compile(r'"(?:historyId|testCaseId|fullName)"\s*:')
# The steps or a long trace can come before every key that only Allure has.
_LONG_RESULT = re.compile(r'\{\s*"name":\s*"(?:[^"\\]|\\.)*+",\s*"status":\s*"\w+",\s*"(?:statusDetails|steps)"')
_FIXTURES = re.compile(r'"(?:befores|afters)"\s*:\s*\[')
_FAILED = re.compile(r'"status"\s*:\s*"(?:failed|broken)"')
_GLOBAL_ERRORS = re.compile(r'\{\s*"attachments":\s*\[.*?\],\s*"errors":\s*\[\s*\{', re.DOTALL)
_SIDE_FILE = re.compile(r"[0-9a-f-]{36}-(?:container\.json|globals\.json|attachment(?:\.\w+)*)$")
_OWN_PART_OF_NAME = re.compile(r"[^/\\!]*[-.](?:result|container|globals)(?=\.[^/\\!]*$)")
_BY_STATUS = {"passed": Outcome.PASSED, "failed": Outcome.FAILED, "broken": Outcome.FAILED, "skipped": Outcome.SKIPPED}
_RUNNERS = {
    **{name: name for name in ("pytest", "jest", "vitest", "mocha", "cypress", "playwright")},
    "robotframework": "robot",
    "cucumberjs": "cucumber",
}
_HOOK_FAILED = re.compile(r"^.{0,100}? failed: ")
_FIXTURE = "(fixture) "


def matches(head: str) -> bool:
    """Say whether a file is an Allure report. A container, which holds fixtures, counts only if one of them failed."""
    if not head.startswith("{"):
        return False
    if '"uuid"' in head and (_RESULT_KEY.search(head) or (_FIXTURES.search(head) and _FAILED.search(head))):
        return True
    return bool(_LONG_RESULT.match(head) or _GLOBAL_ERRORS.match(head))


def is_side_file(name: str) -> bool:
    """Say whether the name is that of a file that Allure writes beside its results."""
    return bool(_SIDE_FILE.search(name))


def tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner, report.doubt = FORMAT, "Allure results leave out a test file that does not load"
    result = document(text, report)
    if report.problem:
        return
    if result.keys() & {"befores", "afters", "errors"}:
        yield from ([case] for case in _failed_fixtures(result))
        return
    labels = {label.get("name"): as_text(label.get("value")) for label in result.get("labels", ())}
    report.runner = _RUNNERS.get(labels.get("framework", ""), FORMAT)
    # A thread's label starts with the id of its process.
    process = re.sub(r"^\D*(\d+).*", r"\1", labels.get("thread", ""))
    report.origin = f"{as_text(result.get('historyId'))} {labels.get('host', '')} {process}"
    case = _named(result, labels, report.runner)
    case.outcome = _BY_STATUS.get(as_text(result.get("status")), Outcome.PENDING)
    if case.outcome is Outcome.PENDING and result.get("stage") == "pending":
        case.outcome = Outcome.SKIPPED  # The test is a `todo`.
    if case.outcome is not Outcome.PASSED:
        case.message = _message(result.get("statusDetails") or {})
    start, stop = seconds(result.get("start")), seconds(result.get("stop"))
    case.time, case.duration_s = parse_time(start), from_milliseconds(stop - start) if start and stop else None
    yield [case]


def _failed_fixtures(container: Json) -> Iterator[Case]:
    for fixture in (*container.get("befores", ()), *container.get("afters", ())):
        if _BY_STATUS.get(fixture.get("status")) is Outcome.FAILED:
            message, time = _message(fixture.get("statusDetails") or {}), parse_time(fixture.get("start"))
            yield Case(_FIXTURE + as_text(fixture.get("name")), Outcome.FAILED, message=message, time=time)
    for error in container.get("errors", ()):
        yield Case(f"{_FIXTURE}outside any test", Outcome.FAILED, message=_message(error))


def _message(details: Json) -> str:
    return as_text(details.get("message") or details.get("trace"))


def _named(result: Json, labels: dict[str, str], runner: str) -> Case:
    """Make a case with the result's id, file and variant."""
    name, full_name = as_text(result.get("name")), as_text(result.get("fullName"))
    parameters = {p.get("name"): as_text(p.get("value")) for p in result.get("parameters", ()) if not p.get("excluded")}
    arguments = f"[{', '.join(parameters.values())}]" if parameters else ""
    case = Case("", Outcome.PENDING)
    if runner == "pytest" and "#" in full_name:
        group, _, function = full_name.rpartition("#")
        group = re.sub(r"\.\w+\[.*", "", group)  # A parameter that holds `::` ends up partly in the group.
        if name.partition("[")[0] != function:  # `allure.title` has replaced the name, with its parameter ids.
            values = "-".join(value.strip("'") for value in parameters.values())
            name, case.id_parts = f"{function}[{values}]" if parameters else function, (f"{group}::{function}[",)
        case.test_id = pytest_test_id(f"{group}::{name}")
    elif runner in ("jest", "vitest", "mocha", "cypress", "playwright"):
        file, titles = _file_and_titles(result, labels)
        if runner == "playwright":
            case.test_id, case.variant = playwright_id(file, *titles, name), parameters.get("Project", "")
        elif runner == "vitest":
            case.test_id = join_id(file, " > ".join([*titles, name]))
        else:
            case.test_id = join_id(file * (runner == "cypress"), " ".join([*titles, name]))
        case.file, case.id_parts = file, (f"::{' '.join([*titles, name])}",)
    elif runner == "robot" and full_name.endswith(f".{name}"):
        case.test_id = method_id(full_name.removesuffix(f".{name}"), name)
    elif runner == "cucumber":
        case.test_id, case.id_parts = join_id(labels.get("feature", ""), name), (f"{labels.get('feature')}::", name)
    elif "testClass" in labels and "testMethod" in labels:
        method = method_id(labels["testClass"], labels["testMethod"])
        case.test_id, case.id_parts = method + arguments, (method,)
    else:
        case.test_id = (full_name or name or "(unnamed)") + arguments
        case.id_parts = tuple(re.findall(r"\w+", full_name or name))
    return case


def _file_and_titles(result: Json, labels: dict[str, str]) -> tuple[str, list[str]]:
    """Return a JavaScript test's file and the titles of its `describe` blocks."""
    # The full name starts with the file, after the package's name if it has one.
    start = re.split(rf"#|: |:\d+:\d+$|{TITLE_SEPARATOR}", as_text(result.get("fullName")))[0]
    path = list(map(as_text, result.get("titlePath", ())))
    if not path:  # Before version 3.3, only the labels have the titles.
        path = [part for key in ("parentSuite", "suite", "subSuite") for part in labels.get(key, "").split(" > ")]
    after_file = next((index + 1 for index, part in enumerate(path) if SCRIPT_FILE.search(part)), 0)
    return start.rpartition(":")[2], list(filter(None, path[after_file:]))


def by_folder(reports: Iterable[Report]) -> list[Report]:
    """Join the Allure results of each folder into one report, and leave other reports as they are."""
    groups: dict[object, list[Report]] = defaultdict(list)
    for position, report in enumerate(reports):
        is_result = report.format == FORMAT and report.cases
        groups[_OWN_PART_OF_NAME.sub("result", report.name) if is_result else position].append(report)
    return [_joined(name, group) if isinstance(name, str) else group[0] for name, group in groups.items()]


def _joined(name: str, results: list[Report]) -> Report:
    """Join results into one report, separating retries from other tests or configurations that have the same id."""
    by_test: dict[tuple[str, str], list[tuple[Case, str]]] = defaultdict(list)
    entries = [(case, report.origin) for report in results for case in report.cases]
    of_tests = {
        line for case, _ in entries if not case.test_id.startswith(_FIXTURE) for line in case.message.splitlines()
    }
    for case, origin in sorted(entries, key=lambda entry: _order(entry[0])):
        # Most runners also report a failed fixture as the failure of its test.
        error = _HOOK_FAILED.sub("", case.message.partition("\n")[0])
        if not (case.test_id.startswith(_FIXTURE) and error and error in of_tests):
            by_test[case.test_id, case.variant].append((case, origin))
    # A second process that ran only the failures was retrying them. One that ran everything may be another interpreter.
    after_a_pass = [len(of_test) > 1 for of_test in by_test.values() if of_test[0][0].outcome is Outcome.PASSED]
    is_one_run = bool(after_a_pass) and not any(after_a_pass)
    runner = next((report.runner for report in results if report.runner != FORMAT), FORMAT)
    joined = replace(results[0], name=name, runner=runner, origin="", cases=[])
    for of_test in by_test.values():
        occurrence = 0
        joined.cases.append(replace(of_test[0][0], occurrence=0))
        for (earlier, earlier_origin), (case, origin) in pairwise(of_test):
            is_same_test = origin == earlier_origin or (is_one_run and origin.split()[:1] == earlier_origin.split()[:1])
            # allure-vitest writes only a test's last attempt.
            is_retry = is_same_test and earlier.outcome is Outcome.FAILED and case.time and runner != "vitest"
            occurrence += not is_retry
            joined.cases.append(replace(case, occurrence=occurrence))
    return joined


def _order(case: Case) -> tuple[float, bool]:
    """Return a key that sorts by time, with passes last: a failure and its retry can share a millisecond."""
    return case.time.timestamp() if case.time else 0, case.outcome is Outcome.PASSED
