"""A seeded history that is rich in corners: tied times, late reruns, side branches, gaps and shared breaks."""

import random
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

from tests.support.pipeline import write_csv

AS_OF = date(2026, 3, 20)
_PATHS = ["app/a.py", "app/B.PY", "web/c.js", "Makefile", "docs.d/README", "lib/d.tar.gz"]
_AUTHORS = ["one@example.org", " One@Example.org", "two@example.org", "three@example.org"]
_ODD_OUTCOMES = ["FLAKY", "FAILED_TO_BUILD", "ABORTED_BY_TOOL", "INTERNAL_ERROR", "PENDING", "SKIPPED"]


def random_history(seed, commit_count=260, group_count=10):
    """Months hold more than 63 commits, so that histories cross blocks; some commits are later than AS_OF."""
    draw, start = random.Random(seed), datetime(2026, 1, 25, tzinfo=UTC)
    times = sorted(start + timedelta(hours=6 * draw.randrange(240)) for _ in range(commit_count))
    landed = [(str(number), time) for number, time in zip(draw.sample(range(10_000), commit_count), times, strict=True)]
    commits = [
        {
            "commit": commit,
            "timestamp": time.isoformat(),
            "author": draw.choice(_AUTHORS),
            "position": draw.choice(["", draw.randrange(3)]),
        }
        for commit, time in landed
        if draw.random() < 0.85
    ]
    changes = [
        {"commit": commit, "path": path} for commit, _ in landed for path in draw.sample(_PATHS, draw.randrange(4))
    ]
    tested = [each for each in landed if draw.random() < 0.8]
    results = [row for group in range(group_count) for row in _group(draw, group, tested)]
    draw.shuffle(results)
    return SimpleNamespace(results=results, commits=commits, changes=changes)


def write_source(folder, history):
    for name, rows in vars(history).items():
        write_csv(folder / f"{name}.csv", rows)


def _group(draw, group, tested):
    """Tests that break together, each with noise of its own."""
    first, last = draw.choice([(0, None), (0, None), (0, len(tested) // 2), (len(tested) * 3 // 4, None)])
    commits = tested[first:last]
    is_broken, p_break, p_fix = draw.random() < 0.2, draw.choice([0, 0.02, 0.1]), draw.choice([0, 0.3, 0.6])
    states = [is_broken := draw.random() < (1 - p_fix if is_broken else p_break) for _ in commits]
    for member in range(draw.choice([1, 2, 4, 6])):
        noise = draw.choice([0, 0, 0, 0.01, 0.2])
        test = {"test_id": f"g{group}::t{member // 2}", "variant": ["", "mac"][member % 2]}
        for (commit, time), fails in zip(commits, states, strict=True):
            outcomes = [] if draw.random() < noise else ["FAILED" if fails != (draw.random() < noise) else "PASSED"]
            while draw.random() < noise:
                outcomes.append(draw.choice(["PASSED", "FAILED", *_ODD_OUTCOMES]))
            for attempt, outcome in enumerate(outcomes):
                delay = timedelta(days=draw.choice([0, 0, 25]) if attempt else 0, minutes=draw.randrange(90))
                branch = "topic/x" if draw.random() < noise else draw.choice(["", "main"])
                when = (time + delay).isoformat()
                yield test | {"commit": commit, "timestamp": when, "outcome": outcome, "branch": branch}
