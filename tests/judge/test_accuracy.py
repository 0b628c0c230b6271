"""The judge against known causes: those of the project's simulator, and those that reruns show."""

import json
import random
from datetime import date

import pandas as pd
import pytest

from flakypipe.config.night import RuleSettings
from flakypipe.exports.ablation import ABLATIONS
from flakypipe.exports.demo.simulation import simulate
from flakypipe.pipeline.judging.scorecard import first_attempts, label_of, scorecard, scores, trial_of
from tests.support.judging import LETTER_OF, Project, lasting


def simulated(folder, seed):
    """The project, and the true cause of each test's first attempt on each commit."""
    commits = list(simulate(date(2026, 3, 31), seed))
    project, truth = Project(folder, len(commits)), {}
    for at, commit in enumerate(commits):
        project.changed[at] = commit.paths
        for attempt in commit.attempts:
            test = f"tests.test_{attempt.suite}::test_{attempt.test}"
            results = project.results.setdefault((test, ""), {})
            letters, message = results.get(at, ("", ""))
            results[at] = (letters + LETTER_OF[attempt.outcome], message or attempt.message)
            truth[test, at] = truth.get((test, at)) or attempt.cause
    return project, truth


def test_simulated_months(tmp_path):
    months = []
    for seed in (1, 2, 3):
        project, truth = simulated(tmp_path / str(seed), seed)
        failures = project.judge().verdicts.query("length > 0")
        months.append(
            failures.assign(truth=[truth[each] for each in zip(failures["test_id"], failures["position"], strict=True)])
        )
    rows = pd.concat(months)
    is_real, position = (rows["truth"] == "breakage").to_numpy(), rows["position"].to_numpy()
    by_model, by_length = (
        scores(is_real, said.to_numpy(), position)["f1"] for said in (rows["cause"] == "breakage", rows["length"] > 1)
    )
    assert by_model >= 0.95 > 0.7 > by_length
    assert (rows["cause"] == rows["truth"]).groupby(rows["truth"]).mean().min() >= 0.85
    assert "flake" not in set(rows["cause"][is_real])
    assert set(rows["test_id"][rows["is_from_outside"]].str.partition("::")[0]) == {"tests.test_reviews"}


@pytest.mark.parametrize(
    ("attempts", "label"),
    [("FP", "flake"), ("~", "flake"), ("FSP", "flake"), ("FFF", "breakage"), ("FF", ""), ("FFFP", ""), ("PF", None)],
)
def test_what_reruns_say_of_a_first_attempt(attempts, label):
    assert label_of(attempts) == label


def rerun_project(folder):
    """12 flakes of one test, and a break of 12 tests. The rule is fooled by neither, and two in a row by one flake."""
    project = Project(folder)
    project.add_many(60, lambda number: lasting(40, 5, ("FFF", "KeyError: 1")) if number < 12 else None, suites=3)
    project.add("tests.test_feed::test_poll", dict.fromkeys([*range(2, 74, 6), 3], ("FP", "TimeoutError")))
    return project


def test_the_scorecard_hides_the_reruns(tmp_path):
    trials = trial_of(rerun_project(tmp_path).history(), range(80), RuleSettings())
    cards = {row["judge"]: (row["failures"], row["real_failures"], row["f1"]) for row in scorecard(trials).to_pylist()}
    assert cards == {"model": (24, 12, 1), "transition rule": (24, 12, 1), "two in a row": (24, 12, 24 / 25)}

    [few, *_] = scorecard(trials[:15]).to_pylist()
    assert (few["f1"], few["note"][:23]) == (None, "Too few labels to score")


def test_first_attempts_equal_a_history_that_never_had_reruns(tmp_path):
    chance, with_reruns, without = random.Random(3), Project(tmp_path / "a", 140), Project(tmp_path / "b", 140)
    for test in "abcdef":
        ran = sorted(chance.sample(range(140), 110))
        attempts = {at: chance.choice(["P", "P", "PF", "FP", "FFF", "F", "S"]) for at in ran}
        with_reruns.add(test, {at: (each, "") for at, each in attempts.items()}, on=ran)
        without.add(test, {at: (each[0], "") for at, each in attempts.items()}, on=ran)
    found = first_attempts(with_reruns.history()).failures
    assert found.to_dict("list") == without.history().failures[found.columns].to_dict("list")


def test_the_ablation_scores_every_part_beside_the_baselines(tmp_path, cli):
    rerun_project(tmp_path / "warehouse").store()
    (tmp_path / "labels.csv").write_text("\ufeffTest_id,commit,cause\ntests.test_feed::test_poll,c2,real\n")

    rows = json.loads(cli("ablate", "--warehouse", tmp_path / "warehouse", "--format", "json").stdout)
    refused = cli("ablate", "--warehouse", tmp_path / "warehouse", "--labels", tmp_path / "labels.csv")

    assert [row["judge"] for row in rows] == [*ABLATIONS, "transition rule", "two in a row"]
    assert (rows[0]["f1"], rows[-1]["f1"]) == (1, 0.96)
    assert "has the cause 'real'" in refused.output
