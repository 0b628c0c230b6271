from datetime import date

import numpy as np
import pandas as pd
import pytest

from flakypipe.config.night import JudgingSettings
from flakypipe.pipeline.status.conclusions import conclude
from flakypipe.pipeline.status.quarantine import held_on_evidence, quarantine_periods
from flakypipe.tables.flakes import QUARANTINE
from tests.support.pipeline import draft_on, in_process

BROWSER = {f"web/test_browser.py::test_{number}" for number in range(5)}
FLAKY, MAIL = "net/test_socket.py::test_flaky", "mail/test_send.py::test_flaky_with_a_real_break"
HELD = {*BROWSER, FLAKY, MAIL, "db/test_pool.py::test_retried", "disk/test_sync.py::test_relapses"}


def quarantined(story, **settings):
    conclude(in_process(draft := draft_on(story), **settings))
    return draft.read(QUARANTINE).to_pandas().set_index("test_id")


def held_after(marks):
    """Where a test with these passes and flakes entered, and the clean runs it still needs. None if it is free."""
    is_flake = np.array(list(marks)) == "~"
    at = np.flatnonzero(is_flake)
    clean = np.cumsum(~is_flake)
    flakes = pd.DataFrame({"test": 0, "position": at, "clean": clean[at], "clean_in_all": clean[-1]})
    held = held_on_evidence(quarantine_periods(flakes, JudgingSettings()))
    return next(held[["position", "clean_runs_needed"]].itertuples(index=False, name=None), None)


def test_only_repeated_recent_flakes_of_unbroken_tests_are_held(rows):
    assert {test for (test,) in rows(QUARANTINE, "", "test_id")} == HELD


def test_an_entry_says_since_when_and_what_releases_it(rows):
    reason = "It has flaked repeatedly, so it must pass 105 times in a row. It has passed 10."
    assert rows(QUARANTINE, FLAKY, "since", "clean_runs_needed", "reason") == [(date(2026, 3, 4), 95, reason)]


# Two flakes in 10 runs are a rate of 2/11, which 23 clean runs rule out at 99%.
ENTERS = "PPPP~PPPP~"


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        pytest.param("PPPP~PPPP", None, id="one flake is too little"),
        pytest.param(ENTERS, (9, 23), id="a second flake enters"),
        pytest.param(ENTERS + "P" * 22, (9, 1), id="clean runs count down"),
        pytest.param(ENTERS + "P" * 23, None, id="the last one releases"),
        pytest.param(ENTERS + "P" * 22 + "~", (9, 50), id="a flake starts the count anew"),
        pytest.param(ENTERS + "P" * 23 + "~", None, id="one flake after a release does not flap"),
        pytest.param(ENTERS + "P" * 23 + "~P~", (35, 41), id="two do bring it back"),
        pytest.param("~" + "P" * 99 + "~", (100, 233), id="a rare flake needs more runs"),
        pytest.param("~" * 10, (1, 20), id="a frequent one needs the minimum"),
        pytest.param("~" + "P" * 200 + "~", None, id="an old flake is forgotten"),
        pytest.param("~" + "P" * 150 + "~" + "P" * 250 + "~" + "P" * 1000 + "~", None, id="a late release holds too"),
    ],
)
def test_entry_and_release(marks, expected):
    assert held_after(marks) == expected


def test_the_cap_keeps_those_that_entered_first(story):
    held = quarantined(story, quarantine_max_share=0.03, quarantine_min_places=0)
    assert set(held.index) == {FLAKY, "web/test_browser.py::test_0", "web/test_browser.py::test_1"}


def test_the_manual_lists_overrule_the_evidence_and_forbidding_wins(story):
    held = quarantined(story, quarantine_force=["quiet1/*", "*::test_switched_off"], quarantine_forbid=["web/*", "*_1"])
    assert set(held.index) == HELD - BROWSER | {"quiet1/test_part1.py::test_0", "etc/test_later.py::test_switched_off"}
    assert held.loc[held["is_forced"], "reason"].to_dict() == {
        "etc/test_later.py::test_switched_off": "It is on the manual list, although it is broken.",
        "quiet1/test_part1.py::test_0": "It is on the manual list.",
    }


def test_only_a_star_is_special_in_a_manual_list(story):
    assert set(quarantined(story, quarantine_forbid=["w_b/*", "%*", "w.b*", "[*", "*\\"]).index) == HELD
