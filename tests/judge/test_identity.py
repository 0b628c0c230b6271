import pytest

from flakypipe.tables.flakes import NEW_ID, REMOVED_TESTS
from tests.support.judging import Project, lasting

OLD, NEW = "tests.test_old", "tests.web.test_new"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, commits=30)
    project.add_many(6)
    return project


def removed_tests(project):
    return {row["test_id"]: row[NEW_ID] for row in project.store().read(REMOVED_TESTS).to_pylist()}


@pytest.mark.parametrize(
    ("names", "changed", "is_moved"),
    [
        ("a", ["tests/test_old.py", "tests/web/test_new.py"], True),
        ("a", ["tests/web/test_new.py"], False),
        ("a", [], False),
        ("abc", ["tests/web/test_new.py"], True),
        ("abc", [], True),
        ("abc", ["app/main.py"], False),
    ],
)
def test_a_move_is_found_from_the_changes_and_the_names(project, names, changed, is_moved):
    for name in names:
        project.add(f"{OLD}::test_{name}", on=range(20))
        project.add(f"{NEW}::test_{name}", on=range(20, 30))
    project.changed[20] = changed
    assert removed_tests(project) == {f"{OLD}::test_{name}": f"{NEW}::test_{name}" for name in names if is_moved}


def test_files_that_move_together_and_move_again_keep_their_own_tests(project):
    for folder, on in (("a", range(10)), ("b", range(10, 20)), ("c", range(20, 30))):
        for file in ("test_x", "test_y"):
            project.add(f"{folder}.{file}::test_init", on=on)
    project.changed = {
        at: [f"{to}/test_{file}.py" for to in ends for file in "xy"] for at, ends in ((10, "ab"), (20, "bc"))
    }
    assert removed_tests(project) == {
        f"{old}.test_{file}::test_init": f"c.test_{file}::test_init" for old in "ab" for file in "xy"
    }


def test_a_copy_is_no_move(project):
    project.add(f"{OLD}::test_a")
    project.add(f"{NEW}::test_a", on=range(20, 30))
    project.changed[20] = ["tests/test_old.py", "tests/web/test_new.py"]
    assert removed_tests(project) == {}


def test_ids_that_will_not_come_back(project):
    project.add("app.PoolTest::classMethod", {27: "no database"}, on=[27])
    project.add("app.PoolTest::opens", on=[*range(27), 28, 29])
    project.add("tests.test_load", {28: ("B", "collection failure")}, on=[28])
    project.add("tests.test_load::test_a", on=[*range(28), 29])
    project.add("tests.test_gone::test_deleted", lasting(15, 5, "boom"), on=range(20))
    made_up = [f"tests.test_keys::test_key[{at * 7919:x}]" for at in range(30)]
    for at, test in enumerate(made_up):
        project.add(test, on=[at])
    assert set(removed_tests(project)) == {
        "app.PoolTest::classMethod",
        "tests.test_load",
        "tests.test_gone::test_deleted",
        *made_up,
    }


def test_ids_that_may(project):
    project.add("tests.test_a::test_not_selected", on=range(10))
    project.add("tests.test_a::test_missed_twice", lasting(25, 3, "boom"), on=range(28))
    project.add("tests.test_b::test_weekly", {21: "boom"}, on=range(0, 28, 7))
    project.add("tests.test_c::test_skipped", {10: "boom"} | lasting(11, 19, ("S", "")))
    for size in range(5):
        project.add(f"tests.test_d::test_added[{size}]", on=[29])
    assert removed_tests(project) == {}
