"""Read `go test -json`. A test that panics or times out gets no closing event, so its package's end decides."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from flakypipe.core.identity import join_id, split_id
from flakypipe.core.outcomes import CONTRADICT_A_PASS, NO_FAILURE, Outcome
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.json_text import Json, as_text, events
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import parse_time, seconds

TIMED_OUT = re.compile(r"^(?:panic: test timed out|\*\*\* Test killed.*ran too long)", re.MULTILINE)

_ENDED_ITS_PARENT = "subtest may have called FailNow on a parent test"
_EVENT = re.compile(r'^\s?\{.{0,500}?"Action": ?"(?:start|run|output|pass|fail|skip|build-output)"', re.MULTILINE)
_UNBUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
_CACHED = re.compile(r"ok\s+\S+\s+\(cached\)")
_CLOSING = re.compile(r"FAIL\s|exit status 1$|coverage: |\s*$")
_FRAMING = re.compile(r"^[ \t]*(?:=== (?:RUN|PAUSE|CONT|NAME)|--- (?:PASS|FAIL|SKIP):) .*\n?", re.MULTILINE)
_ENDINGS = {"pass": Outcome.PASSED, "bench": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED}


@dataclass
class _Running:
    time: datetime | None = None
    output: str = ""
    is_paused: bool = False
    has_panicked: bool = False
    has_timed_out: bool = False

    def add_output(self, output: str) -> None:
        if output.startswith(("panic: ", "fatal error: ", "*** Test killed")) and not self.has_panicked:
            self.has_panicked, self.has_timed_out = True, bool(TIMED_OUT.match(output))
            self.output = output + self.output
        elif len(self.output) < 4 * limits.MESSAGE_CHARACTERS:
            self.output += without_framing(output)


@dataclass
class _Package:
    """An instance tracks one run of one package. A rerun in the same stream gets a new instance."""

    name: str
    # The entry with no name takes what the package prints outside any test.
    running: dict[str, _Running] = field(default_factory=lambda: defaultdict(_Running))
    cases: list[Case] = field(default_factory=list)
    panicked: dict[str, _Running] = field(default_factory=dict)
    is_cached: bool = False
    is_unbuilt: bool = False
    has_printed_summary: bool = False
    # The doubt says why the failed tests may not be all that went wrong.
    doubt: str = ""

    def apply_event(self, test: str, action: str, event: Json) -> None:
        if action == "run":
            self.running[test] = _Running(parse_time(event.get("Time")))
        elif action == "output":
            output = as_text(event.get("Output"))
            state = self.running[test if test in self.running else ""]
            state.add_output(output)
            if state.has_panicked:
                self.panicked[test] = state
            if not test:
                self.is_cached |= bool(_CACHED.match(output))
                self.is_unbuilt |= bool(_UNBUILT.match(output))
                if self.has_printed_summary and not _CLOSING.match(output):
                    self.doubt = f"{self.name} went on to print more after its tests, which may be another error"
                self.has_printed_summary |= output == "FAIL\n"
        elif action in ("pause", "cont") and test in self.running:
            self.running[test].is_paused = action == "pause"
        elif action in _ENDINGS:
            self.end_test(test, _ENDINGS[action], event)

    def end_test(self, test: str, outcome: Outcome, event: Json) -> None:
        state = self.running.pop(test, None) or _Running()
        if outcome is Outcome.FAILED and state.has_timed_out:
            outcome = Outcome.ABORTED_BY_TOOL
        message = "" if outcome is Outcome.PASSED else state.output
        test_id = join_id(self.name, test) or "(unnamed)"
        time = state.time or parse_time(event.get("Time"))
        self.cases.append(Case(test_id, outcome, seconds(event.get("Elapsed")), message, time=time))

    def end(self, outcome: Outcome | None, event: Json) -> list[Case]:
        """Return the package's cases. With no outcome the stream was cut, so a test merely running has no result."""
        for test in [test for test in self.running if test]:
            if outcome is Outcome.PASSED:
                self.end_test(test, outcome, {})  # Benchmarks have no closing event.
            elif outcome or self.panicked:
                self.end_test(test, self._outcome_after_crash(test), {})
                self.doubt = f"{self.name} died in a test, so the tests after it never ran"
        if self.is_unbuilt:
            self.end_test("", Outcome.FAILED_TO_BUILD, event)
        elif outcome is Outcome.FAILED and all(case.outcome not in CONTRADICT_A_PASS for case in self.cases):
            self.end_test("", outcome, event)
        self._tell_repeats_apart()
        return [replace(case, is_cached=True) for case in self.cases] if self.is_cached else self.cases

    def _tell_repeats_apart(self) -> None:
        """Tell repeats by `-count`, which repeats every test, from tests of one name in packages p and p_test."""
        counts = Counter(case.test_id for case in self.cases)
        if len(counts) == len(self.cases):
            return
        of_top_level = [count for test_id, count in counts.items() if "/" not in split_id(test_id)[1]]
        rounds = min(of_top_level, default=1) if len(of_top_level) > 1 or max(counts.values()) > 2 else 1
        seen: Counter[str] = Counter()
        for case in self.cases:
            case.is_final = rounds > 1 and case.outcome not in NO_FAILURE
            case.occurrence = seen[case.test_id] % max(counts[case.test_id] // rounds, 1)
            seen[case.test_id] += 1

    def _outcome_after_crash(self, test: str) -> Outcome:
        """Return the outcome of a test that was running when the process died."""
        is_blamed = any(f"{culprit}/".startswith(f"{test}/") for culprit in self.panicked)
        if self.running[test].is_paused and not is_blamed:
            return Outcome.PENDING
        if any(state.has_timed_out for state in self.panicked.values()):
            return Outcome.ABORTED_BY_TOOL
        # Another test's panic says nothing of this one.
        return Outcome.PENDING if any(self.panicked) and not is_blamed else Outcome.FAILED


def matches(head: str) -> bool:
    return bool(_EVENT.search(head))


def without_framing(output: str) -> str:
    return _FRAMING.sub("", output)


def tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner = "go"
    attempts: dict[tuple[str, int], Attempts] = defaultdict(list)
    for case in _cases(text, report):
        earlier, case.occurrence = attempts[case.test_id, case.occurrence], 0
        # A cached rerun still shows that the code which has just failed can pass.
        case.is_cached = case.is_cached and not (earlier and earlier[-1].outcome in CONTRADICT_A_PASS)
        earlier.append(case)
    for of_test in attempts.values():
        check_parent(of_test, report)
    return iter(attempts.values())


def check_parent(attempts: Attempts, report: Report) -> None:
    """Flag a subtest that ended its parent: the later subtests never ran, and gotestsum reruns only that subtest."""
    if any(_ENDED_ITS_PARENT in case.message for case in attempts):
        text = f"{attempts[0].test_id} stopped its parent test, so the subtests after it never ran"
        if attempts[-1].outcome is Outcome.PASSED:
            report.add_error(text)
        report.doubt = text


def _cases(text: str, report: Report) -> Iterator[Case]:
    packages: dict[str, _Package] = {}
    builds: dict[str, _Running] = defaultdict(_Running)
    # `unclaimed` holds the failed builds that no package's closing event has named.
    unclaimed: dict[str, None] = {}
    for event in events(text, report):
        if isinstance(event, str):
            if unbuilt := _UNBUILT.match(event):  # Go before 1.24 reports a failed build as plain text.
                yield Case(unbuilt[1], Outcome.FAILED_TO_BUILD, message=event)
            continue
        action, name, test, build = (as_text(event.get(key)) for key in ("Action", "Package", "Test", "ImportPath"))
        if action == "build-output":
            builds[build].add_output(as_text(event.get("Output")))
        elif action == "build-fail":
            unclaimed[build] = None
        elif action:
            package = packages.get(name) or packages.setdefault(name, _Package(name))
            if test or action not in _ENDINGS:
                package.apply_event(test, action, event)
                continue
            if build := as_text(event.get("FailedBuild")):
                package.is_unbuilt, package.running[""] = True, builds[build]
                unclaimed.pop(build, None)
            yield from packages.pop(name).end(_ENDINGS[action], event)
            report.doubt = report.doubt or package.doubt
    for package in packages.values():
        report.mark_partial()
        yield from package.end(None, {})
    for build in unclaimed:
        yield Case(build.partition(" ")[0] or "(unnamed)", Outcome.FAILED_TO_BUILD, message=builds[build].output)
