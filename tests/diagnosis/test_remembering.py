"""What the gate and the commands found, from the source to the tables."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from flakypipe.ci.upload.sending import store_diagnoses
from flakypipe.config import Settings
from flakypipe.core.diagnoses import StoredDiagnosis
from flakypipe.diagnosis.hints import suspects_of
from flakypipe.pipeline.status.onsets import _onsets
from flakypipe.tables.flakes import FLAKE_ONSETS
from flakypipe.tables.inputs import DIAGNOSES
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EVENTS
from tests.diagnosis.test_diagnose import POLLUTES, SHOP, VICTIM
from tests.gate.rerun.conftest import PYTEST
from tests.judge.test_blame import night
from tests.support.histories import DAY
from tests.support.pipeline import publish_rows, results_of, rows_of, run_pipeline, write_csv

FOUND = {"variant": "", "commit": "c1", "found_at": datetime(2026, 3, 2, tzinfo=UTC), "found_by": "diagnose"}


def test_an_onset_names_the_commit_that_edited_the_test_and_is_an_event(tmp_path):
    histories = {"tests.test_new::test_it": "P" * 42 + "~PP" * 6, "tests.test_old::test_it": "PPP~PP" * 10}
    draft = night(tmp_path, histories, changed={40: "tests/test_new.py"})
    rows = sorted(draft.read(FLAKE_ONSETS).to_pylist(), key=lambda row: -row["blame"])
    assert {row["test_id"] for row in rows} == {"tests.test_new::test_it"}
    assert (rows[0]["commit"], rows[0]["rate_before"], rows[0]["rate_after"]) == ("c40", 0, pytest.approx(1 / 3))
    assert sum(suspects_of("tests.test_new::test_it", draft).values()) == pytest.approx(1)
    assert ("flake_onset", "tests.test_new::test_it") in rows_of(draft, EVENTS, "kind", "test_id")


def test_a_steady_rate_seldom_has_an_onset():
    random, flakes = np.random.default_rng(1), []
    for rate in np.tile([0.02, 0.05, 0.2], 200):
        if len(at := np.flatnonzero(random.random(300) < rate)):
            clean = {"clean": at - np.arange(len(at)), "clean_in_all": 300 - len(at)}
            flakes.append(pd.DataFrame({"test": len(flakes), **clean}))
    assert len(list(_onsets(pd.concat(flakes)))) <= 6


def test_a_diagnosis_reaches_the_tables_and_explain_with_no_address(tmp_path, cli):
    found = StoredDiagnosis(test_id="a", kind="random", summary="It depends on ann@example.org.", **FOUND)
    store_diagnoses(Settings(source=str(tmp_path / "source")), [found], pytest.fail)
    write_csv(tmp_path / "source/results.csv", results_of({"a": "P~P"}))
    run_pipeline(tmp_path / "source", tmp_path / "published")
    explained = cli("explain", "a", "--warehouse", tmp_path / "published").stdout
    assert "by diagnose. It depends on <address>." in explained


@pytest.mark.slow
def test_a_test_that_its_polluter_fails_is_flaky_and_excused_runs_are_not_red(project, monkeypatch, tmp_path):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    project.write(test_m=VICTIM, test_z=POLLUTES)
    for number, is_first in enumerate([0, 1, 1, 0, 1, 0, 1, 1, 1, 0]):
        project.commit(SHOP | {"tax.py": f"RATE = {number}"})
        flags = ("--source", tmp_path / "source", "--run-id", number)
        assert project.gate(*PYTEST, *["test_m.py", "test_z.py"][:: -1 if is_first else 1], flags=flags)
    draft = run_pipeline(tmp_path / "source", tmp_path / "warehouse").draft
    assert ("test_m::test_it", "flaky", 0) in rows_of(draft, TESTS, "test_id", "status", "red_runs")
    assert rows_of(draft, DIAGNOSES, "test_id", "kind", "found_by", "run_id") == {
        ("test_m::test_it", "polluted", "gate", run) for run in "124678"
    }


@pytest.mark.parametrize(("fix", "said"), [("", "it still fails"), ("    shop.PRICES.clear()\n", "It passed 1 time")])
def test_the_gate_says_whether_an_edited_polluter_still_pollutes_and_passes(project, fix, said):
    project.files(SHOP)
    project.write(test_m=VICTIM, test_z=POLLUTES + fix)
    row = FOUND | {"test_id": "test_m::test_it", "kind": "polluted", "tests": "test_z::test_sale", "summary": ""}
    publish_rows("warehouse", DAY, {DIAGNOSES: [row]})
    assert project.passes(flags=("--warehouse", "warehouse", "--as-of", DAY, "--changed", "test_z.py"))
    assert said in " ".join(project.answer["notices"])
