"""Group the flaky tests by cause, and write a ticket for each cause."""

import hashlib
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.core.diagnoses import Kind as DiagnosisKind
from flakypipe.core.marks import Kind, Mark, latest_mark
from flakypipe.core.privacy import mask_id
from flakypipe.core.signatures import is_withheld
from flakypipe.core.text import counted, printable
from flakypipe.errors import ConfigError
from flakypipe.history.breakages import is_judged_by_model, troubled_runs
from flakypipe.history.causes import Causes
from flakypipe.history.formatting import format_cost, listed, message_of
from flakypipe.history.owners import Owners
from flakypipe.history.timeline import Timeline
from flakypipe.tables.declaration import TEST, Row
from flakypipe.tables.flakes import JUDGED_VERDICTS, QUARANTINE
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import TESTS
from flakypipe.tables.news import EVENTS, EventKind
from flakypipe.warehouse import Snapshot

# Unrelated tests share messages such as "assert False" and "TimeoutError", so such messages identify no cause.
_SAYS_LITTLE = re.compile(r"(?i)assert|expect|^\W*(?:\w+\W*){0,2}$")
_TESTS_SHOWN, _RUNS_SHOWN, _MESSAGE_LINES, _LONGEST_TITLE = 20, 3, 15, 200


@dataclass(frozen=True)
class Ticket:
    key: str
    title: str
    # The costliest test comes first.
    tests: list[str]
    owners: list[str]
    red_runs: int
    rerun_s: float
    flakes: int
    last_flake_at: datetime
    message: str
    failing_runs: list[str]
    onset: str
    diagnosis: str
    next_command: str

    @property
    def body(self) -> str:
        """Return the ticket as Markdown. Users' text goes in indented blocks, so it is literal and mentions nobody."""
        sections = {
            "Tests": "\n".join(line[2:] for line in listed(self.tests, _TESTS_SHOWN)),
            "Message": self.message,
            "Onset": self.onset,
            "Diagnosis": self.diagnosis,
            "Run next, with your own test command": self.next_command,
        }
        lines = [f"Cost in the window: {counted(self.flakes, 'flake')}, {format_cost(self.red_runs, self.rerun_s)}."]
        lines += [f"Owners: {' '.join(self.owners)}"] * bool(self.owners)
        runs = [f"<{run}>" if re.fullmatch(r"https?://[^\s<>]+", run) else _as_code(run) for run in self.failing_runs]
        lines += [f"Failing runs: {', '.join(runs)}"] * bool(runs)
        for name, text in sections.items():
            lines += [f"**{name}**", "\n".join(f"    {printable(line)}" for line in text.splitlines())] * bool(text)
        return "\n\n".join(lines)


def _as_code(text: str) -> str:
    return f"`{printable(text).replace('`', chr(39))}`"


def digest(text: str) -> str:
    return hashlib.sha256(mask_id(text).encode(errors="replace")).hexdigest()[:12]


def tickets_of(snapshot: Snapshot, settings: Settings) -> list[Ticket]:
    """Return one ticket for each cause, costliest first."""
    if not is_judged_by_model(snapshot):
        raise ConfigError('Tickets need tables that were made with judge = "model".')
    causes, history = Causes(snapshot), Timeline.of(snapshot)
    groups: dict[str, list[Row]] = defaultdict(list)
    for test in sorted(_worth_fixing(snapshot, causes), key=lambda test: (_costliest_first([test]), test["test_id"])):
        groups[_cause_of(test, causes)].append(test)
    owners = Owners(settings.codeowners, snapshot) if settings.codeowners else None
    ranked, commits = sorted(groups.items(), key=lambda each: _costliest_first(each[1])), history.commits["commit"]
    costliest = {tests[0]["test_id"] for _, tests in ranked}
    rows = history.only([at for _, tests in ranked for *_, at in tests[0]["latest"]])
    verdicts = pa.concat_tables(rows.non_passing("message", "attempts", "run_ids", test_ids=costliest)).to_pylist()
    verdict_of = {(row["test_id"], row["variant"], row["position"]): row for row in verdicts}

    def ticket(key: str, tests: list[Row]) -> Ticket:
        first, names = tests[0]["test_id"], [mask_id(test["test_id"]) for test in tests]
        latest = [verdict_of[each] for each in tests[0]["latest"] if each in verdict_of]
        facts = dict(causes.of(first, settings))
        runs = ((run, commits[row["position"]].as_py()) for row in latest for run in troubled_runs(row) if run)
        message = next((row["message"] for row in latest if row["message"]), "")
        command = (
            "verify {} --base {}" if "Diagnosis" in facts and "by gate" not in facts["Diagnosis"] else "diagnose {}"
        )
        more = f" and {counted(len(tests) - 1, 'other test')}" * bool(tests[1:])
        return Ticket(
            key=digest(key),
            title=f"Flaky: {printable(names[0])[:_LONGEST_TITLE]}{more}",
            tests=names,
            owners=sorted(
                {each for test in tests if owners for each in owners.of(test["test_id"], test["file"], test["runner"])}
            ),
            **{name: sum(test[name] for test in tests) for name in ("red_runs", "rerun_s", "flakes")},
            last_flake_at=max(test["last_flake_at"] for test in tests),
            message="\n".join(line[2:] for line in message_of(message, settings, _MESSAGE_LINES)),
            failing_runs=list(dict.fromkeys(settings.run_link(*run) or run[0] for run in runs))[:_RUNS_SHOWN],
            onset="\n".join(facts[name] for name in ("Onset", "Bisection") if name in facts),
            diagnosis=facts.get("Diagnosis", ""),
            next_command=f"flakypipe {command.format(*map(shlex.quote, (names[0], settings.main_branch)))} "
            "--reports REPORTS -- COMMAND",
        )

    return [ticket(*each) for each in ranked]


def _costliest_first(tests: Sequence[Row]) -> tuple[float, ...]:
    return tuple(-sum(test[name] for test in tests) for name in ("red_runs", "rerun_s", "flakes"))


def _cause_of(test: Row, causes: Causes) -> str:
    if polluters := causes.polluters(test["test_id"]):
        return f"polluted by {polluters}"
    if not is_withheld(test["signature"]) and not _SAYS_LITTLE.search(test["signature"]):
        return f"message {test['signature']}"
    return f"test {test['test_id'].partition('[')[0]}"


def _worth_fixing(snapshot: Snapshot, causes: Causes) -> Iterator[Row]:
    """Yield each test that is in quarantine or has flaked twice in the window, unless fixed or released since."""
    columns = [*TEST, "position", "last_result_at", "signature", "cause"]
    flakes, variants = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    for row in snapshot.read(JUDGED_VERDICTS, columns, cause="flake").sort_by("last_result_at").to_pylist():
        flakes[row["test_id"]].append(row)
    for row in snapshot.read_where(
        TESTS, TESTS.names, pc.field("test_id").isin(pa.array(flakes, pa.string()))
    ).to_pylist():
        variants[row["test_id"]] += [row] * (not row["is_gone"])
    quarantined = set(snapshot.read(QUARANTINE)["test_id"].to_pylist())
    released = snapshot.read(EVENTS, kind=EventKind.RELEASE.value).sort_by("day")
    released_on = dict(zip(released["test_id"].to_pylist(), released["day"].to_pylist(), strict=True))
    marks = [Mark(**row) for row in snapshot.read(MARKS, kind=Kind.FIXED.value).to_pylist()]
    for test_id, rows in variants.items():
        own, count = flakes[test_id], sum(row["flakes"] for row in rows)
        last = own[-1]["last_result_at"]
        fixes = [each.found_at for each in causes.found[test_id] if each.kind == DiagnosisKind.FIXED]
        fixes += [mark.marked_at] if (mark := latest_mark(marks, [Kind.FIXED], test_id, own[-1]["variant"])) else []
        is_released = test_id in released_on and released_on[test_id] >= last.date()
        if rows and (test_id in quarantined or (count > 1 and not is_released)) and all(last > fix for fix in fixes):
            yield rows[0] | {
                "flakes": count,
                "red_runs": max(row["red_runs_of_id"] or row["red_runs"] for row in rows),
                "rerun_s": round(sum(row["rerun_s"] for row in rows), 1),
                "last_flake_at": last,
                "signature": mode(row["signature"] for row in own[::-1][:10]),
                "latest": [(test_id, row["variant"], row["position"]) for row in own[::-1][:_RUNS_SHOWN]],
            }
