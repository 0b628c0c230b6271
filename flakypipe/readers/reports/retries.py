"""Decide which results of a run are attempts of one test. A pass clears a failure only as a later attempt.

Attempts of one test share an `occurrence`, in the gate and in the stored rows alike. Another file may hold another
interpreter, flavour or package, so its cases get an occurrence of their own unless it is known to be a retry.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os.path import commonprefix

from flakypipe.core.outcomes import CONTRADICT_A_PASS, NO_FAILURE, PASSING, Outcome, fold
from flakypipe.readers.reports.formats import allure
from flakypipe.readers.reports.junit.attempts import NO_MESSAGE
from flakypipe.readers.reports.report import Case, Report
from flakypipe.readers.reports.values import are_alike, in_utc

# Bazel and Microsoft.Testing.Platform move earlier attempts aside, and leave the last where the report belongs.
_BAZEL_ATTEMPT = re.compile(r"([^/]+)_attempts/attempt_(\d{1,9})(\.xml)$")
_DOTNET_ATTEMPT = re.compile(r"(?<![^/])Retries/[^/]+/(\d{1,9})/")
_MARKED_ATTEMPT = re.compile(r"(?<![^\W_])(attempt|retry|rerun)(?:[-_./]?(\d{1,3}))?(?![^\W_])", re.IGNORECASE)
_MOCHA_HOOK = re.compile(r'(.*)"before (?:each|all)" hook(?:: .*?)? for "(.*)"')

# A test is identified by its id and its occurrence.
_Test = tuple[str, int]


@dataclass(frozen=True)
class _AttemptOrder:
    """This says which piece of work a report is for, and where the report comes among the attempts at that work."""

    work: str
    number: float
    # A bare file name says only that the report is an attempt, as in `rerun.xml`.
    is_bare: bool = False

    @property
    def folder(self) -> str:
        return self.work.rpartition("/")[0]


@dataclass
class _Part:
    """A part holds one report's cases of one test, in order, each with its position in the report."""

    report: int
    cases: list[tuple[int, Case]]


def reconciled(reports: Iterable[Report]) -> list[tuple[Report, list[Case]]]:
    """Return each report with its cases. Retries follow what they retry, and occurrences are numbered run-wide."""
    listed = _with_junit_ids(allure.by_folder(reports))
    orders = _orders_of(listed)
    first_seen = {order.work: number for number, order in reversed(list(enumerate(orders)))}
    sequence = sorted(range(len(listed)), key=lambda number: (first_seen[orders[number].work], orders[number].number))
    listed, orders = [listed[number] for number in sequence], [orders[number] for number in sequence]
    cases = _with_overridden_passes(_with_retried_hooks(listed, orders))
    repeated = {name for name, count in Counter(case.test_id for own in cases for case in own).items() if count > 1}
    parts: dict[tuple[str, str], dict[tuple[int, int], _Part]] = defaultdict(dict)
    for number, own in enumerate(cases if repeated else ()):
        for position, case in enumerate(own):
            if case.test_id in repeated:
                part = parts[case.test_id, case.variant].setdefault((number, case.occurrence), _Part(number, []))
                part.cases.append((position, case))
    kept = [{at: case for at, case in enumerate(own) if case.test_id not in repeated} for own in cases] if parts else []
    for of_name in parts.values():
        for occurrence, test in enumerate(_distinct_tests(list(of_name.values()), listed, orders)):
            for part in test:
                for position, case in part.cases:
                    is_numbered = case.occurrence == occurrence
                    kept[part.report][position] = case if is_numbered else replace(case, occurrence=occurrence)
    if parts:
        cases = [[own[position] for position in sorted(own)] for own in kept]
    return list(zip(listed, cases, strict=True))


def retry_key(path: str) -> str:
    """Return a key that is the same for a report and its retries."""
    return _order_by_name(path.removesuffix(".gz"), 0).work


def _with_junit_ids(reports: list[Report]) -> list[Report]:
    """Where a format cannot spell an id exactly, take the id from another format of the same run."""
    if len({report.format for report in reports}) < 2:
        return reports
    tests: dict[tuple[str, str], dict[_Test, tuple[str, ...]]] = defaultdict(dict)
    for report in reports:
        tests[report.runner, report.format] |= {(c.test_id, c.occurrence): c.id_parts for c in report.cases}
    # `settled` maps each id to its runner. The formats with the fewest uncertain ids are settled first.
    settled: dict[str, str] = {}
    new_ids: dict[tuple[str, str], dict[_Test, str]] = {}
    for (runner, name), own in sorted(tests.items(), key=lambda entry: sum(map(bool, entry[1].values()))):
        unsure = {test: parts for test, parts in own.items() if parts and test[0] not in settled}
        free = [known for known, of in settled.items() if runner in (of, allure.FORMAT) and (known, 0) not in own]
        paired = new_ids[runner, name] = _paired(unsure, free)
        settled |= dict.fromkeys((paired.get(test, test[0]) for test in own), runner)

    def renamed(case: Case, report: Report) -> Case:
        new_id = new_ids[report.runner, report.format].get((case.test_id, case.occurrence))
        return replace(case, test_id=new_id, occurrence=0) if new_id else case

    return [replace(report, cases=[renamed(case, report) for case in report.cases]) for report in reports]


def _paired(tests: dict[_Test, tuple[str, ...]], ids: list[str]) -> dict[_Test, str]:
    """Pair each test with an id that contains its id parts. If any test has no such id, pair none: the tests differ."""
    pairs = {}
    for test, parts in tests.items():
        position = next((index for index, test_id in enumerate(ids) if all(part in test_id for part in parts)), None)
        if position is None:
            return {}
        pairs[test] = ids.pop(position)
    return pairs


def _with_retried_hooks(reports: Sequence[Report], orders: Sequence[_AttemptOrder]) -> list[Report]:
    """Give a failed hook its test's id if the next attempt reran every test. Mocha lists the hook instead."""
    updated = list(reports)
    for number, (report, retry) in enumerate(pairwise(reports)):
        order, next_order = orders[number : number + 2]
        if report.runner not in ("mocha", "cypress") or order.work != next_order.work or order == next_order:
            continue
        retried = list(dict.fromkeys(case.test_id for case in retry.cases))
        cases = [_as_its_test(case, retried) for case in report.cases]
        if {case.test_id for case in cases}.issubset(retried):
            updated[number] = replace(report, cases=cases)
    return updated


def _as_its_test(case: Case, test_ids: Sequence[str]) -> Case:
    if not (hook := _MOCHA_HOOK.fullmatch(case.test_id)):
        return case
    own = (name for name in test_ids if name.startswith(hook[1]) and name.endswith(hook[2]))
    return replace(case, test_id=next(own, case.test_id))


def _with_overridden_passes(reports: Sequence[Report]) -> list[list[Case]]:
    """Return each report's cases, letting the runner's own record override a pass: the test may time out afterwards."""
    recorded: dict[str, list[Outcome]] = defaultdict(list)
    for report in reports:
        for case in report.cases if report.is_authoritative else ():
            recorded[case.test_id].append(case.outcome)
    failures = {name: verdict for name, seen in recorded.items() if (verdict := fold(seen)) in CONTRADICT_A_PASS}

    def overridden(case: Case) -> Case:
        is_overridden = case.outcome is Outcome.PASSED and case.test_id in failures
        return replace(case, outcome=failures[case.test_id]) if is_overridden else case

    return [list(map(overridden, report.cases) if failures else report.cases) for report in reports]


def _orders_of(reports: Sequence[Report]) -> list[_AttemptOrder]:
    paths = [re.sub(r"[\\!]", "/", report.name).removesuffix(".gz") for report in reports]
    common_length = commonprefix(paths).rfind("/")  # noqa: RUF071
    orders = [_order_by_name(path, common_length) for path in paths]
    works_in: dict[str, set[str]] = defaultdict(set)
    for order in orders:
        if not order.is_bare:
            works_in[order.folder].add(order.work)
    for number, order in enumerate(orders):
        if order.is_bare and len(beside := works_in[order.folder]) == 1:
            orders[number] = replace(order, work=next(iter(beside)))
    has_named_attempts = {order.work for order in orders if order.number}
    for number, (report, order) in enumerate(zip(reports, orders, strict=True)):
        if report.origin and report.started and order.work not in has_named_attempts:
            orders[number] = _AttemptOrder(f"{order.folder}/{report.origin}", in_utc(report.started).timestamp())
    return orders


def _order_by_name(path: str, common_length: int) -> _AttemptOrder:
    """Read a report's order from its path. Words like `retry` in the folder that all reports share are ignored."""
    # Attempts that were moved aside get negative numbers, so that they sort before the last attempt, which is 0.
    if found := _BAZEL_ATTEMPT.search(path):
        return _AttemptOrder(_plain(f"{path[: found.start()]}{found[1]}{found[3]}"), -1 / (int(found[2]) + 1))
    if found := _DOTNET_ATTEMPT.search(path):
        return _AttemptOrder(_plain(path[: found.start()] + path[found.end() :]), -1 / (int(found[1]) + 1))
    if not (marks := [mark for mark in _MARKED_ATTEMPT.finditer(path) if mark.end() > common_length]):
        return _AttemptOrder(_plain(path), 0)
    mark = marks[-1]
    rest = path[: mark.start()] + path[mark.end() :]
    is_bare = not rest.rpartition("/")[2].partition(".")[0].strip("-_")
    # The first retry comes after the first attempt.
    return _AttemptOrder(_plain(rest), int(mark[2] or 1) + 0.5 * (mark[1].lower() != "attempt"), is_bare)


def _plain(path: str) -> str:
    """Normalise a path's separators, dropping any left behind when a word like `retry` was removed."""
    return "/".join(filter(None, (re.sub(r"[-_.]+", ".", part).strip(".") for part in path.split("/"))))


def _distinct_tests(
    parts: list[_Part], reports: Sequence[Report], orders: Sequence[_AttemptOrder]
) -> list[list[_Part]]:
    """Group the parts that share a name into one list for each test or configuration."""
    sizes = Counter(part.report for part in parts)
    tests: list[list[_Part]] = []
    latest: dict[str, list[_Part]] = {}
    for part in parts:
        # If either report has several tests of this name, nothing says which of them ran again.
        is_alone, work = sizes[part.report] == 1, orders[part.report].work
        earlier = latest.pop(work, None)
        if earlier and is_alone and _is_retry(earlier[-1], part, orders):
            earlier.append(part)
        else:
            tests.append(earlier := [part])
        if is_alone:
            latest[work] = earlier
    return _without_copies([piece for test in tests for piece in _split_at_last_pass(test)], reports)


def _is_retry(earlier: _Part, later: _Part, orders: Sequence[_AttemptOrder]) -> bool:
    before, after = earlier.cases[-1][1].time, later.cases[0][1].time
    is_in_order = before is None or after is None or in_utc(before) <= in_utc(after)
    is_replayed = later.cases[0][1].is_cached
    return orders[earlier.report].number < orders[later.report].number and is_in_order and not is_replayed


def _split_at_last_pass(test: list[_Part]) -> Iterator[list[_Part]]:
    """Split off a failure after the last pass as another test, unless it is a repeat: no runner retries a pass."""
    attempts = [_Part(part.report, [entry]) for part in test for entry in part.cases]
    cases = [part.cases[0][1] for part in attempts]
    after = max((number + 1 for number, case in enumerate(cases) if case.outcome in PASSING), default=0)
    if after and any(case.outcome not in NO_FAILURE and not case.is_final for case in cases[after:]):
        yield from (attempts[:after], attempts[after:])
    else:
        yield test


def _without_copies(tests: list[list[_Part]], reports: Sequence[Report]) -> list[list[_Part]]:
    """Merge copies of a test written in several formats. Of those that end alike, keep the one with most attempts."""
    if len({reports[test[0].report].format for test in tests}) < 2:
        return tests
    kept: list[tuple[list[_Part], set[str]]] = []
    # On a tie the runner's own format wins, since it can tell a timeout from a failure.
    for test in sorted(tests, key=lambda t: (-len(_ran(t)), reports[t[0].report].format == "junit")):
        own_format = reports[test[0].report].format
        for original, formats in kept:
            if own_format not in formats and _final_outcome(original) == _final_outcome(test):
                formats.add(own_format)
                _merge_copy(original, test)
                break
        else:
            kept.append((list(test), {own_format}))
    return [test for test, _ in kept]


def _ran(test: list[_Part]) -> list[Case]:
    return [case for part in test for _, case in part.cases if case.outcome is not Outcome.SKIPPED]


def _final_outcome(test: list[_Part]) -> Outcome:
    ran = _ran(test)
    last = next((case for case in ran if case.is_final), ran[-1]).outcome if ran else Outcome.PASSED
    return Outcome.PASSED if last in PASSING else Outcome.FAILED if last in CONTRADICT_A_PASS else last


def _merge_copy(original: list[_Part], copy: list[_Part]) -> None:
    """Merge a copy into the original. A different failure may be another configuration's, so it stays an attempt."""
    ours, theirs = _messages(original), _messages(copy)
    if theirs and not ours and _final_outcome(original) is not Outcome.PASSED:
        position, last = original[-1].cases[-1]
        original[-1].cases[-1] = position, replace(last, message=theirs[0], further_messages=tuple(theirs[1:]))
    elif _has_failed(copy) > _has_failed(original) or not all(any(are_alike(a, b) for a in ours) for b in theirs):
        original.extend(copy)


def _messages(test: list[_Part]) -> list[str]:
    return [
        text for case in _ran(test) for text in (case.message, *case.further_messages) if text not in ("", NO_MESSAGE)
    ]


def _has_failed(test: list[_Part]) -> bool:
    return any(case.outcome is not Outcome.PASSED for case in _ran(test))
