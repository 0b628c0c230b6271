"""From probabilities to a cause, and a reason in plain words."""

from typing import Any

import numpy as np
import pandas as pd

from flakypipe.core.text import counted
from flakypipe.history.arrays import Array, distinct_rows
from flakypipe.pipeline.judge.culprits import Culprits
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.fit import Fit
from flakypipe.pipeline.judge.history import History

# Calling a real break flaky is the worst error, so anything between these and a half is `unknown`.
_MOST_DOUBT, _MOST_DOUBT_WHILE_FAILING = 0.2, 0.05


def decide(history: History, episodes: Episodes, fit: Fit) -> Array:
    is_open = (episodes.fixed == len(history.commits)) & ~episodes.is_flaky
    is_outage = fit.outage > fit.own_flake + fit.shared_flake
    # What other tests tend to do is too little to excuse one that is failing now and has never flaked.
    is_unprecedented = is_open & ~is_outage & (_other_flakes(history, episodes, fit) == 0)
    is_doubtful = (fit.broken > np.where(is_open, _MOST_DOUBT_WHILE_FAILING, _MOST_DOUBT)) | is_unprecedented
    return np.select([fit.broken >= 0.5, is_doubtful, is_outage], ["breakage", "unknown", "infrastructure"], "flake")


def give_reasons(history: History, episodes: Episodes, fit: Fit, cause: Array, culprits: Culprits) -> Array:
    cases, _, packages, root = fit.levels
    facts = pd.DataFrame(
        {
            "cause": cause,
            "length": episodes.length,
            "repeats": episodes.repeats.astype(int),
            "is_open": episodes.fixed == len(history.commits),
            "is_born": episodes.passed < 0,
            "is_from_outside": episodes.is_from_outside,
            "is_mostly_failing": fit.mostly_failing > fit.broken / 2,
            "is_shared": fit.shared_flake > fit.own_flake,
            "is_brief_wipe_out": fit.is_brief_wipe_out,
            "is_touched": culprits.is_touched,
            "other_variants": cases.variants[cases.of_episode] - 1,
            "relatives": packages.episodes[packages.of_episode] - cases.episodes[cases.of_episode],
            "others": (root.episodes[root.of_episode] - 1) * (fit.outage > 0.1),
            "other_flakes": _other_flakes(history, episodes, fit),
            "steps": history.tests["steps"].to_numpy()[episodes.test],
        }
    )
    example, kind = distinct_rows(facts)
    return np.array([_reason(row) for row in example.itertuples(index=False)], object)[kind]


def _other_flakes(history: History, episodes: Episodes, fit: Fit) -> Array:
    is_flake = fit.own_flake + fit.shared_flake > 0.5
    elsewhere = history.tests["side_flakes"].to_numpy()[episodes.test]
    return np.asarray(np.bincount(episodes.test, is_flake)[episodes.test].astype(int) - is_flake + elsewhere)


def _reason(it: Any) -> str:
    span = "once" if it.length == 1 else f"on {it.length:,} commits in a row"
    retries = f", and on {counted(it.repeats, 'more attempt')}" if it.repeats else ""
    course = f"It has failed {span} so far{retries}." if it.is_open else f"It failed {span}{retries}, then passed."
    record = (
        f"It has flaked {counted(it.other_flakes, 'other time')} in {counted(it.steps, 'run')}."
        if it.other_flakes
        else f"It shows no other flake in {counted(it.steps, 'run')}."
    )
    relatives = f"{counted(it.relatives, 'related test')} failed in step with it."
    if it.cause == "infrastructure":
        return f"{course} So did {counted(it.others, 'other test')} in the same run, which points to an outage."
    if it.cause == "flake":
        together = f" {relatives} Such groups flake together." if it.is_shared and it.relatives else ""
        lone = "" if it.other_flakes or together else " Failures like this one are mostly flakes here."
        return f"{course} {record}{together}{lone}"
    signs = (
        (it.is_born, "No earlier pass is known."),
        (it.is_from_outside, "It began on a commit that had passed before, so the cause lies outside the repository."),
        (it.is_mostly_failing, "It fails most of the time."),
        (it.other_variants, f"It also failed on {counted(it.other_variants, 'other variant')}."),
        (it.relatives, relatives),
        (it.is_touched, "A suspect changed a path named like the test."),
        (True, record),
        (it.cause == "unknown" and it.is_brief_wipe_out, "Its whole suite failed for that one run."),
        (it.cause == "unknown", "That is too little to tell a break from passing trouble."),
    )
    return " ".join([course, *(sign for applies, sign in signs if applies)])
