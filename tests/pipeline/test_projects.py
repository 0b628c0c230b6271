import math
from types import SimpleNamespace

import pytest

from flakypipe.config import load_settings
from flakypipe.errors import ConfigError
from flakypipe.pipeline.status.projects import assess_projects
from flakypipe.tables.judged import PROJECT_STATUS, TESTS
from tests.support.histories import DAY, tables_of
from tests.support.pipeline import in_process, publish_rows


@pytest.fixture
def status(tmp_path):
    def assess(histories, projects=None, **more):
        tables = tables_of(histories, **more) if histories else {}
        draft = publish_rows(tmp_path, DAY, tables)
        assess_projects(in_process(draft, projects=projects or {}))
        return {row["project"]: SimpleNamespace(**row) for row in draft.read(PROJECT_STATUS).to_pylist()}

    return assess


@pytest.mark.parametrize(
    ("marks", "state", "not_run"),
    [
        ("PPPP", "green", 0),
        ("PFFP", "green", 0),
        ("PPP~", "green", 0),
        ("PPBP", "green", 0),
        ("PFFS", "green", 0),
        (".B..", "green", 0),
        ("PPFF", "red", 0),
        ("PFF.", "uncertain", 1),
        ("PPB.", "red", 1),
        ("...B", "red", 1),
        ("PPPT", "red", 1),
        ("PPP.", "uncertain", 1),
        ("PPPI", "uncertain", 1),
        ("PPP?", "uncertain", 1),
    ],
)
def test_with_no_projects_all_tests_are_one(status, marks, state, not_run):
    (project,) = status({"steady": "PPPP", "other": marks}).values()
    assert (project.project, project.state, project.tests_not_run, project.commit) == ("all", state, not_run, "c3")
    assert {"green": project.p_green == 1, "red": project.p_green == 0, "uncertain": 0 < project.p_green < 1}[state]


def test_one_projects_failures_do_not_hold_another(status):
    projects = {"cart": "cart.*", "pay": ["pay*::a", "pay*::b", "!*.slow::*"], "web": "web/*", "typo": "crat.*"}
    histories = {"cart.x::a": "PFF", "pay.x::a": "PPP", "pay.slow::b": "PFF", "x": "PPP"}
    found = status(histories, projects, test_rows={"x": {"file": "web/x.ts"}})
    assert {name: (row.state, row.p_green, row.tests) for name, row in found.items()} == {
        "cart": ("red", 0, 1),
        "pay": ("green", 1, 1),
        "web": ("green", 1, 1),
        "typo": ("uncertain", None, 0),
    }


def test_tests_that_began_to_fail_together_are_one_doubt(status):
    causes = {"a": ("flake", 0.2), "b": ("flake", 0.1), "c": ("unknown", 0.5)}
    project = status({"a": "PPPF", "b": "PPPF", "c": "PPFF"}, causes=causes)["all"]
    assert (project.state, project.tests_failing, project.p_green) == ("uncertain", 3, pytest.approx(0.8 * 0.5))


def test_leaving_out_a_test_that_breaks_costs_more_than_leaving_out_a_steady_one(status):
    fragile = status({"fragile": "PFPFPP...", "steady": "PPPPPPPPP"})["all"]
    steady = status({"fragile": "PFPFPPPPP", "steady": "PPPPPP..."})["all"]
    assert fragile.p_green == pytest.approx(math.exp(-(2 * 3 + 0.5 * 1.5) / 10))
    assert steady.p_green == pytest.approx(math.exp(-0.5 * 1.5 / 10))


def test_dividing_the_tests_into_projects_adds_no_doubt(status):
    found = status({"a": "PPPP.", "b": "PP...", "c": "PPPPP"}, {"a": "a", "rest": ["b", "c"], "all": "*"})
    assert found["a"].p_green * found["rest"].p_green == pytest.approx(found["all"].p_green)
    assert found["a"].p_green == pytest.approx(math.exp(-0.5 * (1 / 3) / 6))


@pytest.mark.parametrize("commits", [62, 63, 64, 200])
def test_the_gap_is_counted_across_blocks(status, commits):
    project = status({"a": "P" * commits, "b": "PP" + "." * (commits - 2)})["all"]
    assert project.p_green == pytest.approx(math.exp(-0.5 * (commits - 2) / 2 / (commits + 1)))


def test_nothing_has_run_on_a_commit_that_is_only_listed(status):
    project = status({"a": "PP.", "b": "PP."})["all"]
    assert (project.state, project.tests_not_run) == ("uncertain", 2)


def test_an_empty_history_is_not_green(status):
    assert (status({})["all"].state, status({})["all"].commit) == ("uncertain", None)


def test_a_project_needs_a_pattern_that_takes_tests_in():
    with pytest.raises(ConfigError, match="cart has no pattern"):
        load_settings(projects={"cart": ["!x"]})


def test_the_nightly_run_publishes_it(demo):
    (project,) = demo.snapshot.read(PROJECT_STATUS).to_pylist()
    broken = demo.snapshot.read(TESTS, status="broken")
    assert (project["state"], project["tests_broken"]) == ("red", len(broken))
