"""A small project for the judge, spelled out and stored with no run."""

import re
from datetime import timedelta

import pyarrow as pa

from flakypipe.core.outcomes import LETTERS, fold
from flakypipe.history import CLOSED_TABLES
from flakypipe.history.months import Months, month_ranges
from flakypipe.history.packing import BLOCK_SIZE, BLOCK_VARIANTS, NON_PASSING, TIMELINE, VERDICT_BITS
from flakypipe.history.renames import presence_of, removed_tests, with_absences
from flakypipe.history.timeline import Timeline
from flakypipe.history.totals import condense
from flakypipe.pipeline.judging.batches import Batch
from flakypipe.pipeline.judging.loading import assemble
from flakypipe.pipeline.judging.storing import judge_verdicts
from flakypipe.tables.flakes import REMOVED_TESTS
from flakypipe.tables.inputs import CHANGES, MARKS
from flakypipe.tables.store import PRESENCE, RULE_FAILURES
from tests.support.pipeline import OUTCOME_OF, START, publish_rows

NO_DETAILS = {"file": "", "last_result_at": START, "timed_results": 0, "duration_us": 0}
LETTER_OF = {str(outcome): letter for outcome, letter in LETTERS.items()}


class Project:
    """Commits are c0, c1 and so on. Each changes `app/main.py`, unless `changed` says otherwise."""

    def __init__(self, folder, commits=80):
        self.folder, self.commits = folder, commits
        self.results, self.changed, self.marks = {}, {}, []

    def add(self, test, fails=None, variant="", on=None):
        """`fails` gives commits a message, or attempts and a message: ("PFF", "boom"). Each attempt is its own run."""
        said = {at: each if isinstance(each, tuple) else ("F", each) for at, each in (fails or {}).items()}
        self.results[test, variant] = {at: said.get(at, ("P", "")) for at in on or range(self.commits)}

    def add_many(self, count, fails=lambda _: None, variant="", suites=12):
        for number in range(count):
            suite = number % suites
            self.add(f"tests.group{suite % 3}.test_unit{suite}::test_{number}", fails(number), variant)

    def mark(self, kind, **columns):
        self.marks.append({"kind": kind, "reason": "seen", "marked_at": START, **columns})

    def store(self):
        tables = {table: [] for table in (TIMELINE, VERDICT_BITS, BLOCK_VARIANTS, NON_PASSING, RULE_FAILURES, CHANGES)}
        tested = sorted({at for results in self.results.values() for at in results})
        place = {at: dict(zip(("block", "slot"), divmod(n, BLOCK_SIZE), strict=True)) for n, at in enumerate(tested)}
        for at in range(self.commits):
            time = START + timedelta(hours=at)
            row = {"commit": f"c{at}", "is_history": True, "position": at, "time": time, "month": f"{time:%Y-%m}"}
            tables[TIMELINE].append(row | place.get(at, {}))
            tables[CHANGES] += [{"commit": f"c{at}", "path": path} for path in self.changed.get(at, ["app/main.py"])]
        for (test_id, variant), results in self.results.items():
            test, blocks, strip = {"test_id": test_id, "variant": variant}, {}, ["."] * self.commits
            for at, (attempts, message) in results.items():
                verdict = attempts if len(attempts) == 1 else LETTER_OF[fold(map(OUTCOME_OF.get, attempts))]
                strip[at], kinds = verdict, {"ran": verdict, "passing": "P~", "flaky": "~", "failed": "F"}
                bits = blocks.setdefault(place[at]["block"], dict.fromkeys(kinds, 0))
                for kind, letters in kinds.items():
                    bits[kind] |= (verdict in letters) << place[at]["slot"]
                if verdict not in "PS":
                    runs = [f"{at}-{variant}-{number}" for number in range(len(attempts))]
                    row = {"verdict": OUTCOME_OF[verdict], "attempts": attempts, "run_ids": runs, "message": message}
                    tables[NON_PASSING].append(test | place[at] | row | {"last_result_at": START + timedelta(hours=at)})
            for block, bits in blocks.items():
                tables[VERDICT_BITS].append(test | bits | {"block": block} | NO_DETAILS)
                tables[BLOCK_VARIANTS].append({"block": block, "variant": variant, "ran": bits["ran"], "tests": 1})
            tables[RULE_FAILURES] += [test | failure for failure in _failures("".join(strip))]
        draft = publish_rows(self.folder, START.date(), tables | {MARKS: self.marks})
        history = Timeline.of(draft)
        months = Months(frozenset(), "", "", tuple(month_ranges(history)), frozenset())
        totals = condense(history, *map(draft.read, CLOSED_TABLES), months).totals
        draft.put(PRESENCE, pa.Table.from_pandas(with_absences(presence_of(history, totals)), PRESENCE.schema))
        draft.put(REMOVED_TESTS, removed_tests(draft))
        return draft

    def history(self):
        return assemble(self.store(), Batch(range(self.commits), range(self.commits), (), ""))

    def judge(self):
        """`verdicts` are those that open a failure or are FLAKY."""
        verdicts, self.suspects = map(pa.Table.to_pandas, judge_verdicts(self.history(), range(self.commits))[:2])
        self.verdicts = verdicts[verdicts["is_first"]]
        return self

    def at(self, position):
        return self.verdicts[self.verdicts["position"] == position]

    def causes(self, position):
        return self.at(position)["cause"].value_counts().to_dict()


def _failures(strip):
    for found in re.finditer("F[^P~]*", strip):
        passed = max(strip.rfind(letter, 0, found.start()) for letter in "P~")
        yield {
            "month": f"{START:%Y-%m}",
            "last_passed_position": passed if passed >= 0 else None,
            "first_failed_position": found.start(),
            "last_failed_position": found.start() + found[0].rfind("F"),
            "fixed_position": found.end() if found.end() < len(strip) else None,
        }


def lasting(start, commits, message):
    return dict.fromkeys(range(start, start + commits), message)


def now_and_then(message, every=7):
    return dict.fromkeys(range(3, 70, every), message)
