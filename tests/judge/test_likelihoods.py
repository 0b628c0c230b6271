"""Each term of docs/architecture.md, against a value worked out by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flakypipe.judge.breaks import TimeToFix, signs_of_a_fix
from flakypipe.judge.changes import Changes
from flakypipe.judge.cohorts import assign_windows, gather_cohorts
from flakypipe.judge.episodes import find_episodes
from flakypipe.judge.evidence.messages import Messages, log_of_repeats, symptom_odds
from flakypipe.judge.evidence.retries import chance_of_retries
from flakypipe.judge.flakes import OwnFlakes, SharedFlakes, given_the_others
from flakypipe.judge.hierarchy import relate
from flakypipe.judge.outages import ALL, FEW, SOME, UNKNOWN, chance_of_course, find_hit_variants, spread_of
from flakypipe.judge.priors import PRIORS, BySymptom
from flakypipe.judge.score import BREAK, CAUSES, LOCAL, OUTAGE, Chances, weigh
from tests.support.judging import Project, lasting

approx, array = pytest.approx, np.array


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, commits=20)


def parts_of(project):
    history = project.history()
    episodes, hierarchy = find_episodes(history)[0], relate(history.tests, history.changes)
    return (
        history,
        episodes,
        gather_cohorts(history, episodes, hierarchy, assign_windows(episodes, hierarchy, PRIORS.reach)),
    )


def test_an_own_flake(project):
    project.add("a", lasting(5, 2, "") | {12: ("FFP", "")})
    history, episodes, levels = parts_of(project)
    priors = replace(PRIORS.own, rates=(0.1,) * 3, rate_shares=(1, 1e-12, 1e-12), stickiness=(0.5,) * 3)
    # It begins with 0.1, and goes on with 0.1 + 0.9 * 0.5. A retry fails with 0.25.
    assert OwnFlakes(history, episodes, levels[0], priors).chance == approx(
        [0.1 * 0.55 * 0.45, 0.1 * 0.45 * 0.25 * 0.75]
    )


def test_an_episode_is_judged_by_the_others_of_its_test():
    start, likelihood = np.log([[0.8, 0.2], [0.5, 0.5]]), array([[0.1, 0.4], [0.1, 0.6], [0.3, 0.1]])
    given_others, given_all = given_the_others(start, array([0, 0, 1]), likelihood)
    assert given_others == approx(array([[0.4, 0.6], [0.5, 0.5], [0.5, 0.5]]))
    assert given_all == approx(array([[1 / 7, 6 / 7], [0.75, 0.25]]))


def test_retries():
    episodes = SimpleNamespace(repeats=array([0, 2, 1]), is_flaky=array([False, False, True]))
    assert chance_of_retries(episodes, 0.9) == approx([1, 0.81, 0.09])


def test_a_shared_flake(project):
    for test in ("s::a", "s::b"):
        project.add(test, {3: "", 8: "", 9: ""} | lasting(14, 3, ""))
    history, _, levels = parts_of(project)
    priors = replace(PRIORS.shared, rates=(0.1,), rate_shares=(1.0,))
    assert SharedFlakes(history, levels[1], priors).chance() == approx([0.1, 0.1 * 0.1, 0])


def test_the_time_to_fix():
    laws = TimeToFix(replace(PRIORS.breaks, mean_commits_to_fix=(2,)))
    chances = laws.chances(array([1, 2, 1]), array([0, 1, 3]), array([1, 3, 9]), array([True, True, False]))
    assert chances[:, 0] == approx([1 / 2, (1 + 1 / 2) / 2 * (1 / 2 - 1 / 8), 1 / 8])


def test_signs_of_a_fix():
    found = signs_of_a_fix(array([True, False, False]), array([0.1, 0.1, 0]), array([2, 2, 2]))
    assert found == approx([1 / 0.19, 0, 1])


def test_what_the_changes_say(project):
    project.add("a")
    project.changed = {4: ["README.md"], 5: ["x.py", "docs/x.rst"], 6: [], 9: ["x.py"], 10: ["docs/x.rst"]}
    changes = Changes(project.history())
    assert list(changes.risky(array([3, 3]), array([4, 6]))) == [0, 2]
    is_undone, by_chance = changes.undone(array([4, 4]), array([5, 5]), array([8, 9]), array([9, 10]))
    assert (list(is_undone), by_chance) == ([True, False], approx([2 / 20, 2 / 20]))


def test_the_course_of_an_outage():
    runs, is_over = array([1, 4, 4, 4]), array([True, False, False, False])
    found = chance_of_course(runs, is_over, array([0.5, 1, 0.5, 0.5]), array([0, 0, 0, 1]), PRIORS.outages)
    assert found == approx([1 - 1 / 8**0.5, 1 / 8, 1 / 64, 1 / 8])


@pytest.mark.parametrize(("failing", "spread"), [(1, FEW), (2, SOME), (4, ALL), (0, UNKNOWN)])
def test_the_spread_over_variants(project, failing, spread):
    for variant in range(4 if failing else 1):
        fails = {5: ""} if variant < max(failing, 1) else None
        project.add_many(4, lambda _, fails=fails: fails, str(variant))
    history, episodes, levels = parts_of(project)
    hit_variants = find_hit_variants(history, episodes, levels[-1], PRIORS.outages)
    assert (hit_variants.share.item(), spread_of(levels[-1], hit_variants.variants, hit_variants).item()) == (1, spread)


def test_draws_from_an_urn():
    assert np.exp(log_of_repeats(array([2.0]), 5, array([3]))) == approx([2 / 5 * 3 / 6 * 4 / 7])


def test_a_message(project):
    project.add("a", {3: "usual", 7: "usual", 11: "odd"})
    history, episodes, levels = parts_of(project)
    flakes = array([1.0, 1, 0])
    said = Messages(history, episodes, levels, PRIORS)
    odds = said.weigh(flakes, flakes)
    # All tests' urn holds one text, in halves that are each half new: 3.5 new in 4.5. The test's holds 2 flakes.
    anywhere = 3.5 * 0.75 * 0.01 / 4.5
    own = 0.5 * anywhere / 2.5
    broken = 0.5 * 0.58 * 0.01 + 0.5 * (anywhere + own) / 2 * 0.58 / 0.75
    assert (odds.if_break[2], said.novelty[2], list(said.precedents)) == (approx(broken / own), 0.2, [1, 1, 0])


def test_symptoms_count_once_for_an_event():
    odds = symptom_odds(array([[0.5, 0, 0, 0.5], [0, 0, 0, 0]]), BySymptom(0.9, 1, 1, 0.4), BySymptom(0.1, 1, 1, 0.1))
    assert odds == approx([6, 1])


def test_the_tree_weighs_a_suite_against_two_flakes(project):
    for test in "abc":
        project.add(f"p.s::{test}", None if test == "c" else {5: ""})
    history, episodes, levels = parts_of(project)
    local, nothing = [np.zeros((len(CAUSES), len(each), LOCAL.stop)) for each in levels[:3]], np.zeros((len(CAUSES), 1))
    local[1][[BREAK, OUTAGE], 0, 2] = 0.003, 0.001
    chances = Chances(np.full(2, 0.01), *np.ones((3, 2)), local, nothing, nothing)

    beliefs = weigh(levels, find_hit_variants(history, episodes, levels[-1], PRIORS.outages), chances, PRIORS.reach)

    # The reach is 0.25. An event spares c, hits a or b or both, and is known to have hit something.
    both, one, calm = 0.25**2, 0.25 * 0.75 * 0.01, 0.01**2
    event = 0.004 * 0.75 / (1 - 0.75**3)
    hit = event * (both + one) / (event * (both + 2 * one) + calm)
    # The way down does not take out the small chance that it hit nothing.
    assert (beliefs.own[0], beliefs.caused[BREAK, 0], beliefs.caused[OUTAGE, 0]) == approx(
        (1 - hit, hit * 0.75, hit / 4), abs=1e-3
    )
