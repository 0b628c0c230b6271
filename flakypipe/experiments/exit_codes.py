"""Check whether the reports explain an exit code, where nothing else is known of the runner."""

from collections.abc import Sequence

from flakypipe.config import Settings
from flakypipe.core.outcomes import NO_FAILURE
from flakypipe.core.text import counted
from flakypipe.experiments.runs import Results

# These runners exit with these codes when tests failed and nothing else went wrong. Most others exit with 1.
_FAILURE_CODES = {"bazel": (3,), "nextest": (100,), "ctest": (8,), "phpunit": (1, 2), "xcode": (65,), "firebase": (10,)}
_COUNT_FAILURES = ("mocha", "cypress", "robot")


def unexplained_exits(results: Results, exit_codes: Sequence[int], settings: Settings) -> list[str]:
    if results.reports and not exit_codes and not results.cases:
        return ["The reports hold no test. If none was to run, give the runner's --exit-code."]
    if not (codes := [code for code in exit_codes if code]):
        return []
    if not results.failures:
        return [f"The runner exited with {code}, and the reports hold no failure to explain it." for code in set(codes)]
    runners = {test.runner for test in results.failures.values()}
    usual = {code for runner in runners for code in _FAILURE_CODES.get(runner, (1,))}
    if runners.intersection(_COUNT_FAILURES):
        usual.add(len(results.failures))
    if unusual := sorted(set(codes).difference(settings.failure_exit_codes or usual)):
        return [f"The runner exited with {code}, which says more than that tests failed." for code in unusual]
    failing = sum(any(case.outcome not in NO_FAILURE for case in report.cases) for report in results.reports)
    if len(codes) > failing:
        return [f"{len(codes):,} runners exited with an error, and failures are in only {counted(failing, 'report')}."]
    return []
