"""Tables for the gate and for projects, from histories such as "PPFFP". Commits are c0, c1 and so on."""

import re
from datetime import timedelta

from flakypipe.core.signatures import signature
from flakypipe.history.packing import BLOCK_SIZE, NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.tables.flakes import FLAKE_SIGNATURES, QUARANTINE
from flakypipe.tables.judged import FAILURES, TESTS
from tests.support.pipeline import OUTCOME_OF, START

DAY = START.date() + timedelta(days=10)


def tables_of(histories, *, quarantined=None, test_rows=None, causes=None, commits=None, message="boom", variant=""):
    """`quarantined` gives tests their flakes as {message: attempts}; with none, a test is on the manual list.

    `test_rows` adds columns to a test's row in `tests`. `causes` gives (cause, p_breakage); the default is a breakage.
    """
    commits = commits or [f"c{number}" for number in range(max(map(len, histories.values())))]
    tables = {
        table: [] for table in (TIMELINE, TESTS, FAILURES, NON_PASSING, VERDICT_BITS, QUARANTINE, FLAKE_SIGNATURES)
    }

    def place(at):
        return dict(zip(("block", "slot"), divmod(at, BLOCK_SIZE), strict=True))

    def time(at):
        return START + timedelta(hours=at)

    for at, commit in enumerate(commits):
        is_tested = any(marks[at : at + 1].strip(".") for marks in histories.values())
        row = {"commit": commit, "is_history": True, "position": at, "time": time(at)}
        tables[TIMELINE].append(row | (place(at) if is_tested else {}))
    for test_id, marks in histories.items():
        test = {"test_id": test_id, "variant": variant}
        row = {"status": "healthy", "reason": "It is steady.", "last_result_at": time(len(marks.rstrip(".")) - 1)}
        tables[TESTS].append(test | row | (test_rows or {}).get(test_id, {}))
        for start in range(0, len(marks), BLOCK_SIZE):
            part = list(enumerate(marks[start : start + BLOCK_SIZE]))
            kinds = {"ran": OUTCOME_OF, "passing": "P~", "failed": "F"}
            bits = {name: sum(1 << slot for slot, mark in part if mark in kind) for name, kind in kinds.items()}
            tables[VERDICT_BITS].append(test | bits | {"block": start // BLOCK_SIZE})
        for found in re.finditer("[^PS.]", marks):
            row = {"verdict": OUTCOME_OF[found[0]], "attempts": found[0], "message": message}
            tables[NON_PASSING].append(test | row | place(found.start()))
        cause, p_breakage = (causes or {}).get(test_id, ("breakage", 1.0))
        for found in re.finditer("F[^P~]*", marks):
            first, passed = commits[found.start()], marks.rfind("P", 0, found.start())
            row = {
                "last_passed_commit": commits[passed] if passed >= 0 else None,
                "first_failed_commit": first,
                "first_failed_at": time(found.start()),
                "fixed_commit": commits[found.end()] if found.end() < len(marks) else None,
                "culprit": first,
                "breakage_id": first if cause == "breakage" else None,
            }
            tables[FAILURES].append(test | row | {"cause": cause, "p_breakage": p_breakage})
    for test_id, flakes in (quarantined or {}).items():
        test = {"test_id": test_id, "variant": variant}
        tables[QUARANTINE].append(test | {"since": START.date(), "is_forced": not flakes})
        tables[FLAKE_SIGNATURES] += [
            test | {"signature": signature(text), "flakes": 3, "longest_failed_attempts": attempts}
            for text, attempts in flakes.items()
        ]
    return tables
