"""A selection in the form that each runner takes. All are skip lists, so a test that was never seen runs."""

from collections.abc import Callable

from flakypipe.ci.select.result import Selection
from flakypipe.ci.select.runners.bazel import bazel_query
from flakypipe.ci.select.runners.go import go_script
from flakypipe.ci.select.runners.jvm import gradle_init_script, maven_excludes
from flakypipe.ci.select.runners.nextest import nextest_config
from flakypipe.ci.select.runners.playwright import playwright_list
from flakypipe.ci.select.runners.pytest import pytest_arguments

RUNNER_FORMATS: dict[str, Callable[[Selection], str]] = {
    "pytest": pytest_arguments,
    "bazel": bazel_query,
    "maven": maven_excludes,
    "gradle": gradle_init_script,
    "go": go_script,
    "playwright": playwright_list,
    "nextest": nextest_config,
}
