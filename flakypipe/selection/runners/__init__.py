"""A selection in the form that each runner takes. All are skip lists, so a test that was never seen runs."""

from collections.abc import Callable

from flakypipe.selection.result import Selection
from flakypipe.selection.runners.bazel import bazel_query
from flakypipe.selection.runners.go import go_script
from flakypipe.selection.runners.jvm import gradle_init_script, maven_excludes
from flakypipe.selection.runners.nextest import nextest_config
from flakypipe.selection.runners.playwright import playwright_list
from flakypipe.selection.runners.pytest import pytest_arguments

RUNNER_FORMATS: dict[str, Callable[[Selection], str]] = {
    "pytest": pytest_arguments,
    "bazel": bazel_query,
    "maven": maven_excludes,
    "gradle": gradle_init_script,
    "go": go_script,
    "playwright": playwright_list,
    "nextest": nextest_config,
}
