"""Simulate the commits that `story` describes, and the test runs on them."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta

from flakypipe.core.outcomes import Outcome
from flakypipe.exports.demo import story

_TESTED_SHARE = 0.7
_RETRIED_SHARE = 0.5
_OUTAGE_SHARE = 0.3


@dataclass(frozen=True)
class Attempt:
    suite: str
    test: str
    outcome: Outcome
    duration_s: float
    message: str
    # `cause` says why the attempt failed, with the values used in `failures`.
    cause: str = ""
    # `run` is 0 for the commit's own run, and counts up from 1 for its scheduled runs.
    run: int = 0


@dataclass(frozen=True)
class Commit:
    id: str
    day: int
    time: datetime
    author: str
    paths: list[str]
    attempts: list[Attempt]


def simulate(last_day: date, seed: int = 2018) -> Iterator[Commit]:
    """Yield the month's commits, with the break from outside and the lasting outage laid over their results."""
    outside, outage_runs_left = story.OUTSIDE_BREAK, story.LASTING_OUTAGE_RUNS
    victims = {(outside.suite, test) for test in story.SUITES[outside.suite].split()[: outside.tests]}
    in_outage = {(suite, test) for suite in story.LASTING_OUTAGE_SUITES for test in story.SUITES[suite].split()}
    last_good = (outside.day + 1) * story.COMMITS_PER_DAY - 1
    for number, commit in enumerate(_commits(last_day, random.Random(seed))):
        attempts, since = commit.attempts, number - last_good
        if since == 0:
            broken = _failing(attempts, victims, outside.message, "breakage")
            failures = [each for each in broken if each.message == outside.message]
            attempts = attempts + [replace(each, run=run) for run in (1, 2) for each in failures]
        elif 0 < since < outside.commits_to_fix:
            attempts = _failing(attempts, victims, outside.message, "breakage")
        if commit.day == story.LASTING_OUTAGE_DAY and attempts and outage_runs_left:
            attempts = _failing(attempts, in_outage, story.LASTING_OUTAGE_MESSAGE, "infrastructure")
            outage_runs_left -= 1
        paths = [outside.path] if since == outside.commits_to_fix else commit.paths
        yield replace(commit, attempts=attempts, paths=paths)


def _failing(attempts: list[Attempt], tests: set[tuple[str, str]], message: str, cause: str) -> list[Attempt]:
    return [
        replace(each, outcome=Outcome.FAILED, message=message, cause=cause)
        if (each.suite, each.test) in tests
        else each
        for each in attempts
    ]


def _commits(last_day: date, chance: random.Random) -> Iterator[Commit]:
    start = datetime.combine(last_day - timedelta(days=story.DAYS - 1), time(8), UTC)
    durations = {
        (suite, test): chance.lognormvariate(2.5 if suite in story.SLOW_SUITES else 0.3, 0.7)
        for suite, tests in story.SUITES.items()
        for test in tests.split()
    }
    culprits = {each.day * story.COMMITS_PER_DAY + 2: each for each in story.BREAKAGES}
    fixes = {number + each.commits_to_fix: each for number, each in culprits.items()}
    broken: dict[tuple[str, str], str] = {}
    for number in range(story.DAYS * story.COMMITS_PER_DAY):
        day, hour = divmod(number, story.COMMITS_PER_DAY)
        paths = _routine_change(chance)
        if breakage := culprits.get(number):
            paths = [breakage.path]
            victims = chance.sample(story.SUITES[breakage.suite].split(), breakage.tests)
            broken |= {(breakage.suite, test): breakage.message for test in victims}
        if fixed := fixes.get(number):
            paths = [fixed.path]
            broken = {test: message for test, message in broken.items() if message != fixed.message}
        is_outage = (day, hour) == (story.OUTAGE_DAY, 0)
        is_tested = is_outage or hour == story.COMMITS_PER_DAY - 1 or chance.random() < _TESTED_SHARE
        yield Commit(
            id=f"{chance.getrandbits(160):040x}",
            day=day,
            time=start + timedelta(days=day, hours=hour, minutes=chance.randrange(40)),
            author=f"dev{chance.randrange(12)}@example.org",
            paths=paths,
            attempts=list(_run(chance, day, durations, broken, is_outage)) if is_tested else [],
        )


def _routine_change(chance: random.Random) -> list[str]:
    suite = chance.choice(list(story.SUITES))
    choices = [f"shop/{suite}/{name}" for name in ("views.py", "models.py", "page.html", "widget.ts", "settings.yaml")]
    return chance.sample([*choices, f"docs/{suite}.md"], chance.randint(1, 3))


def _run(
    chance: random.Random,
    day: int,
    durations: dict[tuple[str, str], float],
    broken: dict[tuple[str, str], str],
    is_outage: bool,
) -> Iterator[Attempt]:
    flaking = [each for each in story.FLAKES if each.from_day <= day < each.until_day and chance.random() < each.rate]
    for (suite, test), usual_s in durations.items():
        duration_s = round(usual_s * chance.uniform(0.9, 1.2), 2)
        flake = next((each for each in flaking if each.suite == suite and each.test in (test, None)), None)
        if (suite, test) in broken:
            yield Attempt(suite, test, Outcome.FAILED, duration_s, broken[suite, test], "breakage")
        elif is_outage and chance.random() < _OUTAGE_SHARE:
            yield Attempt(suite, test, Outcome.FAILED, duration_s, story.OUTAGE_MESSAGE, "infrastructure")
        elif flake:
            yield Attempt(
                suite, test, Outcome.FAILED, duration_s, flake.message.format(n=chance.randrange(2000, 9000)), "flake"
            )
            if flake.test and chance.random() < _RETRIED_SHARE:
                yield Attempt(suite, test, Outcome.PASSED, duration_s, "")
        else:
            yield Attempt(suite, test, Outcome.PASSED, duration_s, "")
