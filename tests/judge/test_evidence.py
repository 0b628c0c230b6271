"""What messages, variants, changes and marks do to a judgement."""

import numpy as np
import pytest

from flakypipe.config import Settings
from flakypipe.core.signatures import withheld
from flakypipe.judge import fit
from flakypipe.judge.evidence import Evidence, Likelihoods
from flakypipe.pipeline.judging.batches import batches_of
from tests.support.judging import Project, lasting, now_and_then

FLAKY, USUAL = "tests.test_feed::test_poll", "TimeoutError: no reply"
DISK, MISSING = "OSError: No space left on device", "ImportError: cannot import name 'price'"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("usual", "message", "commits", "cause"),
    [
        (USUAL, USUAL, 2, "flake"),
        (USUAL, USUAL, 3, "unknown"),
        (USUAL, "AssertionError: empty feed", 1, "unknown"),
        (USUAL, "AssertionError: empty feed", 3, "breakage"),
        ("assert 7 == 8", "assert 0 == 8", 3, "breakage"),
        (withheld(USUAL), withheld("AssertionError: empty feed"), 3, "breakage"),
    ],
)
def test_a_flaky_test_is_excused_only_in_its_usual_way(project, usual, message, commits, cause):
    project.add_many(40)
    project.add(FLAKY, now_and_then(usual) | {11: usual} | lasting(33, commits, message))
    assert project.judge().causes(33) == {cause: 1}
    assert project.causes(52) == {"flake": 1}


def test_a_test_whose_flakes_never_say_the_same_is_still_flaky(project):
    project.add_many(40)
    project.add(FLAKY, {at: f"Error: {'abc'[at % 3] * at}" for at in now_and_then("")})
    assert set(project.judge().verdicts["cause"]) == {"flake"}


@pytest.mark.parametrize("hide", [str, withheld])
@pytest.mark.parametrize(
    "hits", [lambda n: n < 20, lambda n: n % 12 < 5, lambda n: n % 12 == 0], ids=["scattered", "suites", "a suite"]
)
@pytest.mark.parametrize(("message", "cause"), [(DISK, "infrastructure"), (MISSING, "breakage")])
def test_a_message_tells_a_lasting_outage_from_a_break_of_the_same_shape(project, hide, hits, message, cause):
    project.add_many(72, lambda number: lasting(30, 3, hide(message)) if hits(number) else None)
    assert set(project.judge().causes(30)) == {cause}


@pytest.mark.parametrize(
    ("message", "commits", "spared", "cause"),
    [
        ("", 1, 0, "infrastructure"),
        ("Failed", 4, 0, "infrastructure"),
        ("Failed", 3, 10, "infrastructure"),
        ("Could not flash the board", 20, 0, "infrastructure"),
        (MISSING, 3, 0, "breakage"),
    ],
)
@pytest.mark.parametrize("suites", [1, 12])
def test_one_device_that_fails_nearly_everything(project, message, commits, spared, cause, suites):
    project.add_many(96, lambda number: lasting(30, commits, message) if number >= spared else None, "rig1", suites)
    project.add_many(96, variant="rig2", suites=suites)
    assert project.judge().causes(30) == {cause: 96 - spared}


def test_a_dead_device_hides_no_break_and_makes_no_flake_when_it_is_run_again(project):
    for rig in range(4):
        dead = {20: ("FP", "Failed"), 30: "Failed"} if rig == 0 else None
        project.add_many(60, lambda _, dead=dead: dead, f"rig{rig}")
        project.add("tests.test_cart::test_sum", {30: "AssertionError: wrong sum"}, f"rig{rig}")
    assert project.judge().causes(20) == {"infrastructure": 60}
    assert project.causes(30) == {"infrastructure": 60, "breakage": 4}


@pytest.mark.parametrize("ends_with", [["app/main.py"], ["lib/other.py"], []])
def test_one_test_on_ten_variants_is_a_break_although_the_next_commit_mends_it(project, ends_with):
    for variant in "abcdefghij":
        project.add_many(10, variant=variant)
        project.add(FLAKY, {30: "assert False"}, variant)
    project.changed[31] = ends_with
    assert project.judge().causes(30) == {"breakage": 10}


def test_a_suite_that_failed_once_is_not_surely_broken_until_more_is_known(project):
    project.add_many(72, lambda number: {79: MISSING} if number % 12 == 0 else None)
    assert project.judge().at(79)["p_breakage"].between(0.5, 0.95).all()


def test_a_break_that_began_on_a_commit_which_had_passed_blames_none(project):
    project.add_many(40)
    project.add("tests.test_a::test_rerun", {29: ("PFF", MISSING)} | lasting(30, 6, MISSING) | {36: ("FP", MISSING)})
    project.add("tests.test_b::test_not_rerun", lasting(30, 6, MISSING))
    project.add("tests.test_c::test_by_a_commit", lasting(50, 6, "KeyError: 'vat'"))
    assert set(project.judge().verdicts["cause"]) == {"breakage"}
    assert project.at(30)["is_from_outside"].all()
    assert project.at(30)[["culprit", "breakage_id"]].isna().all(axis=None)
    assert list(project.suspects["commit"]) == ["c50"]


@pytest.mark.parametrize(
    ("path", "blamed"), [("docs/guide.md", []), ("requirements.txt", ["c30"]), ("tests/data/page.md", ["c30"])]
)
def test_prose_breaks_nothing(project, path, blamed):
    project.add_many(40, lambda number: lasting(30, 8, MISSING) if number < 3 else None)
    project.changed[30] = [path]
    assert project.judge().causes(30) == {"breakage": 3}
    assert list(project.suspects["commit"]) == blamed


def test_a_new_kind_of_evidence_moves_the_odds_and_the_reason(project, monkeypatch):
    class Workers(Evidence):
        def weigh(self, p_own, p_flake):
            same = np.ones(len(self.episodes))
            return Likelihoods(
                if_break=np.where(self.episodes.first == 24, 1e12, 1), if_shared_flake=same, if_outage=same
            )

        def remarks(self, cause):
            return "It ran on a worker that is known."

    project.add(FLAKY, now_and_then(USUAL))
    assert project.judge().causes(24) == {"flake": 1}
    monkeypatch.setattr(fit, "EVIDENCE", (*fit.EVIDENCE, Workers))
    assert project.judge().causes(24) == {"breakage": 1}
    assert "a worker that is known" in project.at(24)["reason"].item()


def test_a_marked_outage_is_one_and_teaches_no_flake(project):
    project.add_many(40)
    project.add(FLAKY, {20: USUAL, 40: USUAL, 41: USUAL})
    project.mark("outage", run_id="20--0")
    project.mark("outage", run_id="40--0")
    assert project.judge().causes(20) == {"infrastructure": 1}
    assert "marked as an outage" in project.at(20)["reason"].item()
    # It went on failing after the marked run.
    assert "infrastructure" not in project.causes(40)


def test_a_marked_culprit_takes_all_the_blame_for_what_broke_in_step(project):
    tested = [at for at in range(80) if at not in (27, 28, 29)]
    project.add("tests.test_a::test_one", lasting(30, 6, MISSING), on=tested)
    project.add("tests.test_a::test_two", lasting(30, 6, MISSING), on=tested)
    project.add(FLAKY, now_and_then(USUAL), on=tested)
    project.mark("culprit", commit="c28", test_id="tests.test_a::test_one")
    project.mark("culprit", commit="c52", test_id=FLAKY)
    project.mark("culprit", commit="unheard-of", test_id=FLAKY)
    assert list(project.judge().at(30)["culprit"]) == ["c28", "c28"]
    assert project.at(52)[["cause", "p_breakage"]].to_numpy().tolist() == [["breakage", 1]]
    assert project.suspects[["commit", "blame"]].to_numpy().tolist() == [["c28", 1], ["c52", 1]]


def test_a_long_failure_is_real_unless_the_test_flakes_all_the_time(tmp_path):
    def cause(others):
        project = Project(tmp_path / str(len(others)), commits=300)
        project.add_many(40)
        project.add(FLAKY, {at: USUAL for start, length in [*others, (280, 6)] for at in range(start, start + length)})
        return project.judge().causes(280)

    assert cause([(10 * n, 1) for n in range(1, 22)]) == {"breakage": 1}
    assert cause([(20, 6), (40, 9), (60, 8), (80, 4)]) == {"breakage": 1}
    assert cause([(5 * n, (1, 1, 2, 1, 3, 2)[n % 6]) for n in range(1, 55)]) == {"unknown": 1}


def test_one_lucky_pass_does_not_end_a_long_failure(project):
    project.add(FLAKY, now_and_then(USUAL, every=30) | dict.fromkeys([7, 12, 20, 21, 22, 24, 27, 44, 50, 51], USUAL))
    assert [project.judge().causes(at) for at in (24, 27)] == [{"unknown": 1}, {"flake": 1}]


def test_a_mark_has_its_batch_judged_again(project):
    project.add(FLAKY, now_and_then(USUAL))
    [before] = batches_of(project.store(), Settings())
    project.mark("muted", test_id=FLAKY)
    assert batches_of(project.store(), Settings()) == [before]
    project.mark("outage", run_id="3--0")
    assert batches_of(project.store(), Settings())[0].fingerprint != before.fingerprint
