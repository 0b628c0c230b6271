"""Spell out judged histories and publish them with no run, for the report to read."""

import re
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta

from flakypipe.history.packing import BLOCK_SIZE, NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.tables.flakes import JUDGED_VERDICTS
from flakypipe.tables.judged import FAILURES, SUSPECTS, TESTS
from tests.support.pipeline import publish_rows

AS_OF = date(2026, 3, 30)
END = datetime(2026, 3, 31, tzinfo=UTC)
CAUSES = {"B": "breakage", "O": "breakage", "f": "flake", "u": "unknown", "i": "infrastructure"}
VERDICTS = {
    **dict.fromkeys(CAUSES, "FAILED"),
    "~": "FLAKY",
    "!": "FLAKY",
    "T": "ABORTED_BY_TOOL",
    "I": "INTERNAL_ERROR",
}
STEADY = {
    "variant": "",
    "transitions": 0,
    "cluster_size": 0,
    "rule_label": "stable",
    "has_collision": False,
    "last_result_at": END - timedelta(hours=1),
    "status": "healthy",
    "reason": "It is steady.",
    **dict.fromkeys(("flakes", "flake_rate", "flake_rate_low", "flake_rate_high", "rerun_s", "red_runs"), 0),
}


def publish_histories(warehouse, histories, *, hours_apart=24, message="It went wrong", columns=None, more=None):
    """Each history has one mark per commit, the last on the as-of day.

    P passes and . does not run. B, f, u and i fail: a breakage, a flake, of unknown cause, by infrastructure.
    ~ is FLAKY. A break from outside makes ! FLAKY and O fail. T is stopped at the time limit, and I is not prepared.
    A key is a test id, or one and a variant. `columns` are those of `tests` to override, by key.
    `more` has further rows, by table.
    """
    tables = defaultdict(list)
    length = max(map(len, histories.values()), default=0)
    for number in range(length):
        time = END - timedelta(hours=hours_apart * (length - number - 0.5))
        place = dict(zip(("block", "slot"), divmod(number, BLOCK_SIZE), strict=True))
        tables[TIMELINE].append(
            {
                "commit": f"c{number}",
                "is_history": True,
                "month": f"{time:%Y-%m}",
                "position": number,
                "time": time,
                **place,
            }
        )
    for key, history in histories.items():
        test = dict(zip(("test_id", "variant"), (key, "") if isinstance(key, str) else key, strict=True))
        _add_verdicts(tables, test, history, message)
        _add_failures(tables, test, history, message)
        last_run = tables[TIMELINE][len(history.rstrip(".")) - 1]["time"]
        if last_run >= END - timedelta(days=30):
            test_rows = {**STEADY, **test, **_status(history), "last_result_at": last_run}
            tables[TESTS].append(test_rows | (columns or {}).get(key, {}))
    for table, rows in (more or {}).items():
        tables[table] += rows
    return publish_rows(warehouse, AS_OF, tables)


def _add_verdicts(tables, test, history, message):
    bits = defaultdict(lambda: dict.fromkeys(("ran", "passing", "flaky"), 0))
    for commit, mark in zip(tables[TIMELINE], history, strict=False):
        for kind, is_so in (("ran", mark != "."), ("passing", mark in "P~!"), ("flaky", mark in "~!")):
            bits[commit["block"]][kind] |= is_so << commit["slot"]
        if mark in VERDICTS:
            row = {**test, **commit, "first_result_at": commit["time"], "last_result_at": commit["time"]}
            attempts = {"FAILED": "F", "FLAKY": "FP", "ABORTED_BY_TOOL": "T", "INTERNAL_ERROR": "I"}[VERDICTS[mark]]
            runs = [f"run {commit['position']}"] * len(attempts)
            facts = {"verdict": VERDICTS[mark], "attempts": attempts, "run_ids": runs, "message": message}
            tables[NON_PASSING].append(row | facts)
            if mark not in "TI":
                cause = {**CAUSES, "~": "flake", "!": "breakage"}[mark]
                is_failed = mark in CAUSES
                facts = {"cause": cause, "length": int(is_failed), "red_runs": int(is_failed), "is_first": True}
                tables[JUDGED_VERDICTS].append(row | facts | {"reason": f"Judged {cause}.", "is_open": False})
    tables[VERDICT_BITS] += [{**test, "block": block, **kinds} for block, kinds in bits.items()]


def _add_failures(tables, test, history, message):
    for run in re.finditer("B+|O+|f+|u+|i+", history):
        first, cause = f"c{run.start()}", CAUSES[run[0][0]]
        breakage_id = f"b{run.start()}" if run[0][0] == "B" and run.start() else None
        tables[FAILURES].append(
            {
                **test,
                "last_passed_commit": f"c{len(history[: run.start()].rstrip('.')) - 1}" if run.start() else None,
                "first_failed_commit": first,
                "first_failed_at": tables[TIMELINE][run.start()]["time"],
                "fixed_commit": f"c{run.end()}" if history[run.end() :].strip(".") else None,
                "cause": cause,
                "breakage_id": breakage_id,
                "culprit": first,
                "reason": f"Judged {cause}.",
                "signature": message,
            }
        )
        suspect = {"breakage_id": breakage_id, "commit": first, "blame": 1.0}
        if breakage_id and suspect not in tables[SUSPECTS]:
            tables[SUSPECTS].append(suspect)


def _status(history):
    flakes = history.count("f") + history.count("~")
    now = {"B": "broken", "O": "broken", "!": "broken", "T": "blocked"}.get(history.rstrip(".")[-1])
    return {
        "status": now or ("flaky" if flakes else "healthy"),
        "flakes": flakes,
        "flake_rate": flakes / len(history),
        "red_runs": history.count("f"),
        "rerun_s": 60.0 * history.count("~"),
        "transitions": len(re.findall("[Bfui]P|P(?=[Bfui])", history)),
    }
