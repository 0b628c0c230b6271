import pytest

from flakypipe.history.renames import renamed
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import BUILD_FAILURES, FAILURES, SUSPECTS
from flakypipe.tables.news import EVENTS
from tests.support.judging import Project, lasting
from tests.support.pipeline import results_of, rows_of, run_pipeline, write_csv

SAID = "AttributeError: no tax"


def culprit(folder, changed):
    project = Project(folder)
    project.add("tests.test_pay::test_total", lasting(40, 20, SAID), on=range(0, 80, 5))
    project.changed = changed
    return project.judge().at(40)["culprit"].item()


def test_the_largest_change_to_source_files_is_the_likeliest(tmp_path):
    changed = {
        36: [f"web/{name}.lock" for name in "abcdefgh"],
        37: [f"core/{name}.py" for name in "abcd"],
        38: [f"tests/data/{name}.json" for name in "abcdefgh"],
        39: [f"guide/{name}.md" for name in "abcdefgh"],
    }
    assert culprit(tmp_path, changed) == "c37"


def test_a_folder_that_was_among_the_suspects_of_other_breaks_is_riskier(tmp_path):
    project = Project(tmp_path, 200)
    for number, at in enumerate(range(20, 200, 20)):
        project.add(f"tests.part{number}.test_it::test_it", lasting(at, 15, SAID), on=range(0, 200, 5))
        project.changed[at - 1 - number % 4] = [f"parser/file{number}.py"]
    assert project.judge().at(180)["culprit"].item() == "c179"


def night(folder, histories, changed=None, titles=None, dependencies=(), **settings):
    results = results_of(histories)
    times = {row["commit"]: row["timestamp"] for row in results}
    commits = [f"c{at}" for at in range(max(map(len, histories.values())))]
    first = [min((time for name, time in times.items() if int(name[1:]) >= at)) for at in range(len(commits))]
    listed = [
        {"commit": name, "timestamp": first[at], "author": "a", "position": at, "title": (titles or {}).get(at, "Tidy")}
        for at, name in enumerate(commits)
    ]
    paths = [{"commit": name, "path": (changed or {}).get(at, "app/core.py")} for at, name in enumerate(commits)]
    for name, rows in {"results": results, "commits": listed, "changes": paths, "uses": dependencies}.items():
        if rows:
            write_csv(folder / f"source/{name}.csv", rows)
    return run_pipeline(folder / "source", folder / "warehouse", until="attribute", **settings).draft


def test_each_family_of_a_window_blames_the_title_that_names_it(tmp_path):
    broken = "P" * 40 + "...." + "F" * 8
    histories = {"shop.invoice.checks::test_sum": broken, "web.gallery.checks::test_view": broken}
    draft = night(tmp_path, histories, titles={41: "Round each invoice", 43: "Make the gallery lazy"})
    assert {row[1] for row in rows_of(draft, FAILURES, "test_id", "culprit") if "invoice" in row[0]} == {"c41"}
    assert {row[1] for row in rows_of(draft, FAILURES, "test_id", "culprit") if "gallery" in row[0]} == {"c43"}


def test_a_sole_suspect_that_no_broken_test_reaches_is_not_blamed(tmp_path):
    histories = {"a::broken": "P" * 20 + "F" * 8, "b::steady": "P" * 28}
    uses = [
        {"test_id": test, "path": path, "commit": "c19"}
        for test, path in zip(histories, ("app/own.py", "app/core.py"), strict=True)
    ]
    draft = night(tmp_path, histories, dependencies=uses)
    assert (rows_of(draft, FAILURES, "cause", "is_from_outside"), draft.count(SUSPECTS)) == ({("breakage", True)}, 0)


def test_a_test_or_module_that_stops_building_has_a_breakage_and_an_event(tmp_path):
    histories = {
        "tool": "PPBBPP" + "P" * 14,
        "tests.test_tax::test_rate": "P" * 10 + "..." + "P" * 7,
        "tests.test_tax": "." * 10 + "BBB",
        "tests.test_pay::test_total": "P" * 10 + "F" * 8 + "PP",
        "never built": "BBB",
        "still broken": "P" * 17 + "BBB",
    }
    draft = night(tmp_path, histories)
    assert rows_of(draft, BUILD_FAILURES, "test_id", "last_passed_commit", "first_failed_commit", "fixed_commit") == {
        ("tool", "c1", "c2", "c4"),
        ("tests.test_tax", "c9", "c10", "c13"),
        ("still broken", "c16", "c17", None),
    }
    assert sorted(row["commit"] for row in draft.read(SUSPECTS).to_pylist()) == ["c10", "c17", "c2"]
    summaries = {text.partition("\n")[0] for kind, text in rows_of(draft, EVENTS, "kind", "text") if kind == "breakage"}
    assert summaries == {"Commit c2 broke 1 test.", "Commit c10 broke 2 tests.", "Commit c17 broke 1 test."}
    assert rows_of(draft, FAILURES, "test_id") == {("tests.test_pay::test_total",)}


def test_a_module_that_stops_loading_is_found_when_its_tests_are_in_another_shard(tmp_path):
    histories = {f"shop.part{n}.test_it::test_it": "PPP..P" for n in range(2)} | {"shop.part1.test_it": "...BB."}
    draft = night(tmp_path, histories, tests_per_task=1)
    assert rows_of(draft, BUILD_FAILURES, "test_id", "last_passed_commit", "fixed_commit") == {
        ("shop.part1.test_it", "c2", "c5")
    }


def test_where_most_runs_lose_some_build_by_chance_only_a_lasting_failure_is_a_breakage(tmp_path):
    histories = {f"suite::test_{at}": "P" * at + "B" + "P" * (29 - at) for at in range(1, 25)}
    draft = night(tmp_path, histories | {"suite::test_broken": "P" * 10 + "BBB" + "P" * 17})
    assert rows_of(draft, BUILD_FAILURES, "test_id") == {("suite::test_broken",)}


@pytest.mark.parametrize(("edited", "held"), [("tests/test_net.py", "loads_a_page"), ("app/core.py", "fetch")])
def test_a_test_renamed_in_an_edited_file_keeps_its_history(tmp_path, edited, held):
    histories = {
        "tests.test_net::test_parse": "P" * 24,
        "tests.test_net::test_fetch": "PP~" * 7,
        "tests.test_net::test_loads_a_page": "." * 21 + "PPP",
    }
    draft = night(tmp_path, histories, changed={21: edited})
    assert rows_of(draft, QUARANTINE, "test_id") == {(f"tests.test_net::test_{held}",)}


def test_among_several_renames_only_like_names_are_paired():
    gone, added = {1: "test_fetch", 2: "test_save", 3: "test_old"}, {4: "test_saves", 5: "test_fetches", 6: "zoom"}
    assert renamed(gone, added) == {1: 5, 2: 4}
