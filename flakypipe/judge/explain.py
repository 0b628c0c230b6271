"""Turn the probabilities into a cause, and give a reason in plain words."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from flakypipe.core.text import counted
from flakypipe.history.arrays import Array, distinct_rows, pair
from flakypipe.judge.blame import Culprits
from flakypipe.judge.changes import Changes
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.fit import Fit
from flakypipe.judge.history import History
from flakypipe.judge.priors import DecisionPriors


def decide(history: History, episodes: Episodes, fit: Fit, priors: DecisionPriors) -> Array:
    is_open = (episodes.fixed == len(history.commits)) & ~episodes.is_flaky
    is_outage = fit.outage > fit.own_flake + fit.shared_flake
    is_unprecedented = (
        priors.needs_precedent
        & is_open
        & (_other_flakes(history, episodes, fit.own_flake + fit.shared_flake > 0.5) == 0)
    )
    is_no_proven_flake = is_unprecedented | _is_part_of_a_long_failure(episodes, priors)
    for evidence in fit.evidence:
        is_no_proven_flake |= evidence.doubts()
    is_doubtful = (
        (fit.broken > np.where(is_open, priors.most_doubt_while_failing, priors.most_doubt))
        | (fit.broken + fit.passing_break >= 0.5)
        | (is_no_proven_flake & ~is_outage & ~fit.is_proven_flake)
    )
    return np.select([fit.broken >= 0.5, is_doubtful, is_outage], ["breakage", "unknown", "infrastructure"], "flake")


def from_outside(episodes: Episodes, fit: Fit, changes: Changes) -> Array:
    """Say which episodes no commit can have caused: only prose had changed, or they began on a commit that had passed.

    Some tests run less often, so an episode also counts if it shares a window and a message or case with such a one.
    """
    cases, window = fit.levels[0], fit.levels[-1].of_episode
    is_after_prose = (changes.risky(episodes.passed, episodes.first) == 0) & (episodes.passed >= 0)
    said, seen = pair(window, episodes.text + 1), episodes.began_after_a_pass | is_after_prose
    is_alike = np.isin(cases.of_episode, cases.of_episode[seen]) | np.isin(said, said[seen & (episodes.text >= 0)])
    return np.asarray(is_alike & (episodes.passed >= 0) & (episodes.marked_culprit < 0))


def give_reasons(
    history: History, episodes: Episodes, fit: Fit, cause: Array, culprits: Culprits, priors: DecisionPriors
) -> Array:
    cases, _, packages, root = fit.levels
    is_outage = cause == "infrastructure"
    culprit = np.where(cause == "breakage", culprits.culprit, -1)
    alike = pd.DataFrame(
        {"cohort": packages.of_episode, "cause": cause, "culprit": culprit, "id": history.id_of_test[episodes.test]}
    )
    facts = pd.DataFrame(
        {
            "cause": cause,
            "length": episodes.length,
            "repeats": episodes.repeats.astype(int),
            "is_open": episodes.fixed == len(history.commits),
            "is_born": episodes.passed < 0,
            "is_marked": episodes.is_marked_outage | (episodes.marked_culprit >= 0),
            "began_after_a_pass": episodes.began_after_a_pass,
            "is_from_outside": culprits.is_from_outside,
            "is_mostly_failing": fit.mostly_failing > fit.broken / 2,
            "is_shared": fit.shared_flake > fit.own_flake,
            "may_pass_by_itself": fit.passing_break > np.maximum(fit.broken, priors.most_doubt),
            "is_touched": culprits.is_touched,
            "remarks": reduce(add, (evidence.remarks(cause) for evidence in fit.evidence)),
            "is_long": (cause == "unknown") & _is_part_of_a_long_failure(episodes, priors),
            "passes_elsewhere": fit.hit_variants.passes_elsewhere.astype(int) * is_outage,
            "other_variants": cases.variants[cases.of_episode] - 1,
            "relatives": alike.groupby(["cohort", "cause", "culprit"])["id"].transform("nunique").to_numpy() - 1,
            "others": (root.episodes[root.of_episode] - 1) * is_outage,
            "other_flakes": _other_flakes(history, episodes, cause == "flake") > 0,
        }
    )
    example, kind = distinct_rows(facts)
    return np.array([_reason(row) for row in example.itertuples(index=False)], object)[kind]


def _is_part_of_a_long_failure(episodes: Episodes, priors: DecisionPriors) -> Array:
    """Say which episodes are long, or are failures one pass away from a long one. One lucky pass ends no failure."""
    is_long, ends = episodes.length > priors.longest_flake, episodes.steps_before + episodes.length
    adjoins_next = (np.diff(episodes.test) == 0) & (episodes.steps_before[1:] == ends[:-1] + 1)
    adjoins_long = np.append(adjoins_next & is_long[1:], False) | np.append(False, adjoins_next & is_long[:-1])
    return np.asarray(is_long | (adjoins_long & ~episodes.is_flaky))


def _other_flakes(history: History, episodes: Episodes, is_flake: Array) -> Array:
    elsewhere = history.tests["off_history_flakes"].to_numpy()[episodes.test]
    return np.asarray(np.bincount(episodes.test, is_flake)[episodes.test].astype(int) - is_flake + elsewhere)


def _reason(it: Any) -> str:
    span = "once" if it.length == 1 else f"on {it.length:,} commits in a row"
    retries = f", and on {counted(it.repeats, 'more attempt')}" if it.repeats else ""
    course = f"It has failed {span} so far{retries}." if it.is_open else f"It failed {span}{retries}, then passed."
    signs = {"infrastructure": _signs_of_outage, "flake": _signs_of_flake}.get(it.cause, _signs_of_break)(it)
    return " ".join([course, *(sign for applies, sign in signs if applies)])


def _flake_history(it: Any) -> str:
    """Say whether the test has other flakes. A count would cover a different span from the test's own figures."""
    return "It has flaked at other times." if it.other_flakes else "It shows no other flake."


def _signs_of_outage(it: Any) -> list[tuple[bool, str]]:
    runs = "run" if it.length == 1 else "runs"
    return [
        (it.is_marked, "Its run is marked as an outage."),
        (it.others, f"So did {counted(it.others, 'other test')} in the same {runs}, which points to an outage."),
        (it.passes_elsewhere, f"It passed on {counted(it.passes_elsewhere, 'other variant')} at that commit."),
        (it.remarks, it.remarks.strip()),
    ]


def _signs_of_flake(it: Any) -> list[tuple[bool, str]]:
    is_together = it.is_shared and it.relatives
    return [
        (True, _flake_history(it)),
        (it.remarks, it.remarks.strip()),
        (is_together, f"{counted(it.relatives, 'related test')} failed in step with it. Such groups flake together."),
        (not (it.other_flakes or is_together), "Failures like this one are mostly flakes here."),
    ]


def _signs_of_break(it: Any) -> list[tuple[bool, str]]:
    outside = "It began on a commit that had passed before" if it.began_after_a_pass else "No commit can account for it"
    return [
        (it.is_marked, "Its culprit is marked."),
        (it.is_born, "No earlier pass is known."),
        (it.is_from_outside, f"{outside}, so the cause lies outside the repository."),
        (it.is_mostly_failing, "It fails most of the time."),
        (it.other_variants, f"It also failed on {counted(it.other_variants, 'other variant')}."),
        (it.relatives, f"{counted(it.relatives, 'related test')} failed in step with it."),
        (it.is_long, "It kept failing for longer than a flake is excused."),
        (it.remarks, it.remarks.strip()),
        (it.is_touched, "A suspect changed a path named like the test."),
        (True, _flake_history(it)),
        (it.may_pass_by_itself, "It may have passed with no commit's help, as trouble in a dependency does."),
        (it.cause == "unknown", "There is too little evidence to tell whether this is a real failure."),
    ]
