"""Choose the runner for a command. Each runner has a file here that says how it skips, selects and orders tests."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from flakypipe.ci.select.result import Selection
from flakypipe.runners.bazel import bazel_query
from flakypipe.runners.go import Go, Gotestsum, go_script
from flakypipe.runners.javascript import Jest, Vitest, script_in_package
from flakypipe.runners.jvm import Gradle, Maven, gradle_init_script, maven_excludes
from flakypipe.runners.nextest import Nextest, nextest_config
from flakypipe.runners.playwright import playwright_list
from flakypipe.runners.pytest import Pytest, Script, pytest_arguments
from flakypipe.runners.runner import SHELLS, Runner, program_of
from flakypipe.runners.template import Template

# Each format lists the tests to skip, so that a test that was never seen still runs.
RUNNER_FORMATS: dict[str, Callable[[Selection], str]] = {
    "pytest": pytest_arguments,
    "bazel": bazel_query,
    "maven": maven_excludes,
    "gradle": gradle_init_script,
    "go": go_script,
    "playwright": playwright_list,
    "nextest": nextest_config,
}
_JAVASCRIPT = {"jest": Jest, "vitest": Vitest}
_BY_PROGRAM: dict[str, Callable[[Sequence[str], Path, int], Runner]] = {
    **_JAVASCRIPT,
    **dict.fromkeys(("pytest", "py.test"), Pytest),
    **dict.fromkeys(("nextest", "cargo-nextest"), Nextest),
    **dict.fromkeys(("mvn", "mvnw"), Maven),
    **dict.fromkeys(("gradle", "gradlew"), Gradle),
    "gotestsum": Gotestsum,
}
# These programs only start the runner that a later word names.
_LAUNCHERS = re.compile(
    r"python[\d.]*|pypy[\d.]*|py|coverage|uvx?|poetry|pipenv|pdm|hatch|pixi|conda|"
    r"node|npx|bunx|pnpm|yarn|cargo|env|nice|timeout|xvfb-run"
)
_TAKE_A_PACKAGE = ("--with", "--from", "--group", "--extra", "--package", "-p")


def runner_for(words: Sequence[str], folder: Path, reports: Sequence[str], template: str | None) -> Runner:
    if template:
        return Template(words, folder, template)
    names = list(map(program_of, words))
    if names[0] in ("npm", "pnpm", "yarn") and (at := 1 + (names[1:2] == ["run"])) < len(words):
        script = script_in_package(words[at])
        if script and script[0] in _JAVASCRIPT:
            # npm passes on only what follows `--`.
            passing = [*words, *["--"] * (names[0] == "npm" and "--" not in words)]
            return _JAVASCRIPT[script[0]](passing, folder, passing.index("--") if "--" in passing else at, script)
    for at, name in enumerate(names if _LAUNCHERS.fullmatch(names[0]) else names[:1]):
        if SHELLS.fullmatch(name) or "--raw-command" in words:
            break
        if at and words[at - 1] in _TAKE_A_PACKAGE:
            continue
        if name == "go" and names[at + 1 : at + 2] == ["test"]:
            return Go(words, folder, at, reports[0])
        if name in _BY_PROGRAM:
            return _BY_PROGRAM[name](words, folder, at)
    return Script(words, folder)
