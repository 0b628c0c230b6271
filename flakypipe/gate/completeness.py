"""Whether the reports tell the whole of a run. Excusing all that they show is no use if the runner died."""

from collections.abc import Collection, Sequence

from flakypipe.errors import InputError
from flakypipe.model.text import counted
from flakypipe.readers.reports import Report, read_reports
from flakypipe.upload.report_files import find_reports

# How a runner ends when tests failed and nothing else went wrong. Most end with 1.
_FAILURE_CODES = {"bazel": (3,), "nextest": (100,), "ctest": (8,), "phpunit": (1, 2), "xcode": (65,), "firebase": (10,)}
_COUNT_FAILURES = ("mocha", "cypress")


def read_run(patterns: Sequence[str], expected: int | None) -> tuple[list[Report], list[str]]:
    """The reports, and what is wrong with them."""
    problems: list[str] = []
    reports: list[Report] = []
    for file in find_reports(patterns, problems.append):
        try:
            reports += read_reports(file.path, file.name)
        except InputError as error:
            problems.append(f"{file.name} is unread: {error}")
    problems += [
        f"{report.name} is {'partial' if report.cases else 'unread'}: {report.problem}"
        for report in reports
        if report.problem
    ]
    if expected is not None and len(reports) < expected:
        problems.append(f"Found {counted(len(reports), 'report')} of the {expected:,} expected.")
    elif not reports and not problems:
        problems.append("There is no test report.")
    return reports, problems


def unexplained_exits(
    reports: Sequence[Report], failures: int, exit_codes: Sequence[int], failure_codes: Collection[int]
) -> list[str]:
    """`failure_codes` stand in for the runners' own."""
    if reports and not exit_codes and not any(report.cases for report in reports):
        return ["The reports hold no test. If none was to run, give the runner's --exit-code."]
    runners = {report.runner for report in reports}
    usual = {code for runner in runners for code in _FAILURE_CODES.get(runner, (1,))}
    if runners.intersection(_COUNT_FAILURES):
        usual.add(failures)
    problems = []
    for code in sorted(set(exit_codes) - {0}):
        if not failures:
            problems.append(f"The runner exited with {code}, and the reports hold no failure to explain it.")
        elif code not in (failure_codes or usual):
            problems.append(f"The runner exited with {code}, which says more than that tests failed.")
    return problems
