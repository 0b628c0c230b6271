"""Histories for selection: the summaries that the classify stage would have stored."""

from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np

from flakypipe.history.packing import BLOCK_SIZE, BLOCK_VARIANTS, NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.judged import FAILURES, RULE_TESTS
from tests.support.pipeline import OUTCOME_OF, START, in_process, publish_rows


def summaries_of(histories, changes=None, hours_apart=24, durations=None, files=None, pull_requests=()):
    """{"a": "PPF.P"} gives test a verdicts on commits c0, c1, c2 and c4. A key may be (test_id, variant).

    `changes` maps a commit's number to its paths; `pull_requests` are the numbers of commits off the main line.
    """
    timeline, counts = [], defaultdict(int)
    for number in range(max(map(len, histories.values()), default=0)):
        is_history = number not in pull_requests
        position, counts[is_history] = counts[is_history], counts[is_history] + 1
        timeline.append(
            {
                "commit": f"c{number}",
                "is_history": is_history,
                "position": position,
                "time": START + timedelta(hours=number * hours_apart),
                "block": 2 * (position // BLOCK_SIZE) + is_history,
                "slot": position % BLOCK_SIZE,
            }
        )
    tables = {TIMELINE: timeline, VERDICT_BITS: [], NON_PASSING: [], RULE_TESTS: [], FAILURES: []}
    for key, history in histories.items():
        test_id, variant = key if isinstance(key, tuple) else (key, "")
        test = {"test_id": test_id, "variant": variant, "file": (files or {}).get(test_id, ""), "runner": ""}
        marked = [(commit, mark) for commit, mark in zip(timeline, history, strict=False) if mark != "."]
        on_main = [(commit["commit"], mark) for commit, mark in marked if commit["is_history"]]
        tables[VERDICT_BITS] += _bits(test, marked, (durations or {}).get(test_id))
        tables[NON_PASSING] += [test | at | {"verdict": OUTCOME_OF[mark]} for at, mark in marked if mark not in "PS"]
        tables[FAILURES] += _failures(test, on_main)
        if on_main:
            is_decided = any(mark in "P~F" for _, mark in on_main)
            tables[RULE_TESTS].append(test | {"rule_label": "stable" if is_decided else "no_verdict"})
    sizes = Counter(row["block"] for row in tables[VERDICT_BITS])
    tables[BLOCK_VARIANTS] = [{"block": block, "tests": tests} for block, tests in sizes.items()]
    tables[CHANGES] = [{"commit": f"c{at}", "path": path} for at, paths in (changes or {}).items() for path in paths]
    return tables


def publish_history(warehouse, histories, settings=None, **details):
    """Run the real schedule stage on those summaries, and publish as of the day of the last commit."""
    from flakypipe.pipeline.stages.schedule import schedule
    from flakypipe.warehouse import Draft, Warehouse
    from flakypipe.warehouse.release import Release

    tables = summaries_of(histories, **details)
    day = max((commit["time"] for commit in tables[TIMELINE]), default=START).date()
    base = publish_rows(warehouse, day, tables)
    draft = Draft(base.store, Release.following(base.release, day, window_days=30))
    draft.release.tables |= base.release.tables
    schedule(in_process(draft, **settings or {}))
    Warehouse(str(warehouse)).publish(draft.release)
    return draft


def _bits(test, marked, duration_s):
    rows = {}
    for commit, mark in marked:
        blank = dict.fromkeys(("passing", "flaky", "failed", "timed_results", "duration_us"), 0)
        row = rows.setdefault(commit["block"], test | blank | {"block": commit["block"]})
        for column, marks in {"passing": "P~", "flaky": "~", "failed": "F"}.items():
            row[column] |= (mark in marks) << commit["slot"]
        if duration_s is not None and mark != "S":
            row["timed_results"] += 1
            row["duration_us"] += round(duration_s * 1e6)
    return rows.values()


def _failures(test, marked):
    rows, passed, is_open = [], None, False
    for commit, mark in marked:
        if mark == "F":
            if not is_open:
                rows.append(test | {"last_passed_commit": passed, "first_failed_commit": commit, "length": 0})
            rows[-1]["length"] += 1
            rows[-1]["cause"] = "breakage" if rows[-1]["length"] > 1 else "flake"
            is_open = True
        elif mark in "P~":
            if is_open:
                rows[-1]["fixed_commit"] = commit
            passed, is_open = commit, False
    return rows


def eventful_history(seed, commits=90, modules=12):
    """Each commit changes one module, and often breaks its test for two commits. `flaky` fails at random."""
    random = np.random.default_rng(seed)
    marks = {f"tests.test_part{number}::test_it": ["P"] * commits for number in range(modules)}
    changes = {}
    for commit, module in enumerate(random.integers(modules, size=commits)):
        changes[commit] = [f"src/part{module}.py"]
        if commit and random.random() < 0.35:
            marks[f"tests.test_part{module}::test_it"][commit : commit + 2] = "FF"
    marks["flaky"] = ["F" if commit % 2 and random.random() < 0.5 else "P" for commit in range(commits)]
    return {test_id: "".join(each[:commits]) for test_id, each in marks.items()}, changes
