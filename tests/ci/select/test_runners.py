"""Each runner, for real: it runs a small project, and its own report gives the ids that the lists are made from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flakypipe.ci.select.result import Pick, Selection, Skip, Split
from flakypipe.ci.select.splitting import divide
from flakypipe.errors import ConfigError
from flakypipe.readers.reports import read_reports
from flakypipe.readers.reports.folding import fold_reports
from flakypipe.runners import RUNNER_FORMATS

PROJECTS = Path(__file__).parent / "runner_projects"
OFFLINE = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
    "GRADLE_DAEMON_BIND_ADDRESS": "127.0.0.1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}
JUNIT_JARS = [
    f"{group}/{name}/{version}/{name}-{version}.jar"
    for group, version, names in [
        ("org/junit/jupiter", "5.11.4", ["junit-jupiter-api", "junit-jupiter-engine", "junit-jupiter-params"]),
        ("org/junit/platform", "1.11.4", [f"junit-platform-{part}" for part in ("commons", "engine", "launcher")]),
        ("org/opentest4j", "1.3.0", ["opentest4j"]),
        ("org/apiguardian", "1.1.2", ["apiguardian-api"]),
    ]
    for name in names
]
_JAVA_STALE = ["shop.CartTest::gone", "gone.GoneTest::adds"]

# The commands of docs/selection.md, the reports they leave, ids to skip, and ids that no longer exist.
RUNNERS = {
    "pytest": (
        f"'{sys.executable}' -m pytest -c pytest.ini -p flakypipe.pytest_plugin @list --junitxml=out.xml",
        "out.xml",
        [
            "cart_checks::test_add",
            "cart_checks::test_odd[a b]",
            "cart_checks::test_odd[$(x) '\"@]",
            "cart_checks.TestPay::test_card",
        ],
        ["cart_checks::test_gone", "gone::test_add"],
    ),
    "go": (
        'go test -vet=off -json -exec "sh $PWD/list" ./... > out.json',
        "out.json",
        [f"example.com/shop/cart::{name}" for name in ("TestAdd", "TestRows", "TestRows/a_b", "TestRows/c")],
        ["example.com/shop/cart::TestGone", "example.com/gone::TestAdd"],
    ),
    "maven": (
        "mvn -o -q test -Dsurefire.excludesFile=$PWD/list",
        "target/surefire-reports/*.xml",
        [f"shop.CartTest{name}" for name in ("::adds", "::rows(int)[1]", "::rows(int)[2]", "$Inner::nests")],
        _JAVA_STALE,
    ),
    "gradle": (
        "cp list list.gradle && gradle --offline -q --no-daemon test --init-script list.gradle",
        "build/test-results/test/*.xml",
        ["shop.CartTest::adds"],
        _JAVA_STALE,
    ),
    "playwright": (
        "PLAYWRIGHT_JUNIT_OUTPUT_FILE=out.xml "
        "node $NODE_PATH/@playwright/test/cli.js test --reporter=junit --test-list-invert list",
        "out.xml",
        ["cart.spec.js › adds", "cart.spec.js › checkout › a > b # [c]"],
        ["cart.spec.js › gone", "gone.spec.js › adds"],
    ),
    "nextest": (
        'cargo nextest run --no-tests=pass --tool-config-file "flakypipe:$PWD/list"',
        "target/nextest/default/out.xml",
        ["shop tests::adds", "shop::cart r#match"],
        ["shop tests::gone", "shop::gone adds"],
    ),
    "bazel": (
        'bazel="bazel --batch --output_user_root=$PWD/../bazel"; $bazel query --query_file=list > targets && '
        "if [ -s targets ]; then $bazel test --skip_incompatible_explicit_targets "
        "--target_pattern_file=targets --build_event_json_file=out.json; fi",
        "out.json",
        ["//cart:add", "//cart:a+b"],
        ["//cart:gone", "//gone:add"],
    ),
}
PROGRAMS = {"pytest": sys.executable, "maven": "mvn", "playwright": "node", "nextest": "cargo-nextest"}
# These start a JVM for each list, and take a minute or more between them.
SLOW = ("maven", "gradle", "bazel")


class Project:
    def __init__(self, runner, folder):
        self.runner, self.folder = runner, folder
        self.command, self.reports, self.to_skip, self.stale = RUNNERS[runner]
        shutil.copytree(PROJECTS / ("java" if runner in ("maven", "gradle") else runner), folder)
        self.everything = self.run(Selection(runs_everything=True))

    def run(self, selection):
        (self.folder / "list").write_text(RUNNER_FORMATS[self.runner](selection), encoding="utf-8")
        for report in self.folder.glob(self.reports):
            report.unlink()
        environment = os.environ | OFFLINE | {"JUNIT_JARS": os.pathsep.join(map(str, junit_jars()))}
        done = subprocess.run(
            self.command, shell=True, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        reports = [report for file in self.folder.glob(self.reports) for report in read_reports(file, file.name)]
        return {(test.test_id, test.variant) for test in fold_reports(reports) if test.verdict == "PASSED"}

    def skipping(self, tests):
        return self.run(Selection([], [Skip(*test, self.runner, "") for test in tests]))


def junit_jars():
    return [Path.home() / ".m2/repository" / jar for jar in JUNIT_JARS]


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=[pytest.mark.slow] * (name != "pytest")) for name in RUNNERS]
)
def project(request, tmp_path_factory):
    runner = request.param
    if not shutil.which(program := PROGRAMS.get(runner, runner)):
        pytest.skip(f"needs {program} on PATH")
    if runner == "playwright" and not Path(os.environ.get("NODE_PATH", "/"), "@playwright/test").exists():
        pytest.skip("needs NODE_PATH to be a node_modules folder with @playwright/test")
    if runner in SLOW and not os.environ.get("TEST_JVM_RUNNERS"):
        pytest.skip("slow: set TEST_JVM_RUNNERS=1")
    if runner in ("maven", "gradle") and not all(jar.exists() for jar in junit_jars()):
        pytest.skip(f"needs JUnit in ~/.m2: run `mvn test` once in a copy of {PROJECTS / 'java'}")
    return Project(runner, tmp_path_factory.mktemp(runner) / "project")


def test_only_the_listed_tests_are_skipped_though_the_rest_are_unseen_and_the_list_is_stale(project):
    variant = min(variant for _, variant in project.everything)
    listed = {(test_id, variant) for test_id in project.to_skip}
    assert listed < project.everything
    stale = {(test_id, variant) for test_id in project.stale}
    assert project.skipping(listed | stale) == project.everything - listed


def test_skipping_everything_is_no_failure(project):
    # Gradle's filter cannot single out nested tests, nor rows that its report names only by their arguments.
    left = {test for test in project.everything if project.runner == "gradle" and ("::[" in test[0] or "$" in test[0])}
    assert project.skipping(project.everything) == left


@pytest.mark.parametrize("known", [slice(0), slice(None, None, 2), slice(None)], ids=["none", "some", "all"])
def test_each_test_runs_in_one_shard_however_many_are_known(project, known):
    selection = Selection([Pick(*test, project.runner, "", "") for test in sorted(project.everything)[known]])
    if project.runner in ("playwright", "nextest"):
        with pytest.raises(ConfigError, match="divides its tests itself"):
            project.run(divide(selection, Split(1, 2)))
        return
    one, other = (project.run(divide(selection, Split(number, 2))) for number in (1, 2))
    assert (one | other, one & other) == (project.everything, set())
    assert known != slice(None) or (one and other)


@pytest.mark.parametrize(
    ("runner", "skipped", "picked"),
    [
        ("pytest", ("m::test_zebra", "mac"), ("m::test_zebra", "linux")),
        ("bazel", ("//p:zebra", "mac"), ("//p:zebra", "linux")),
        ("nextest", ("shop zebra", "mac"), ("shop zebra", "linux")),
        ("maven", ("a.B::zebra(int)[1]", ""), ("a.B::zebra(int)[2]", "")),
        ("gradle", ("a.B::zebra[1]", ""), ("a.B::zebra[2]", "")),
        ("go", ("p::TestZebra", ""), ("p::TestZebra/row", "")),
        ("go", ("p::TestZebra/one", ""), ("p::TestZebra/other", "")),
        ("playwright", ("a.ts › zebra", "mac/webkit"), ("a.ts › zebra", "linux/webkit")),
        ("playwright", ("a.ts › zebra", ""), ("a.ts › zebra › inside a describe", "")),
    ],
)
def test_a_pick_spares_what_the_runner_cannot_tell_from_it(runner, skipped, picked):
    skips = [Skip(*skipped, runner, "")]
    assert "zebra" in RUNNER_FORMATS[runner](Selection([], skips)).lower()
    assert "zebra" not in RUNNER_FORMATS[runner](Selection([Pick(*picked, runner, "", "")], skips)).lower()


@pytest.mark.parametrize("runner", [name for name in RUNNERS if name != "pytest"])
def test_a_name_that_the_runner_would_misread_is_left_to_run(runner):
    names = [
        "a.B::*",
        "a.B::x,y",
        "a.B::x\ny",
        "p::Test.*",
        "p\n::TestA",
        '//p:a"b',
        "b all()",
        "a.ts › x\n[] › a.ts",
        "a.ts",
    ]
    odd = Selection([], [Skip(name, "", "", "") for name in names])
    assert RUNNER_FORMATS[runner](odd) == RUNNER_FORMATS[runner](Selection())


@pytest.mark.parametrize("runner", RUNNERS)
def test_another_runners_tests_are_not_listed(runner):
    theirs = Selection([], [Skip(test_id, "", "jest", "") for test_id in RUNNERS[runner][2]])
    assert RUNNER_FORMATS[runner](theirs) == RUNNER_FORMATS[runner](Selection())
