"""Read the Test Anything Protocol, versions 12 to 14. It has no retries. Parents and subtests each count as tests."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from flakypipe.core.identity import TITLE_SEPARATOR, join_id
from flakypipe.core.outcomes import Outcome
from flakypipe.core.text import counted
from flakypipe.readers.reports import limits
from flakypipe.readers.reports.json_text import lines
from flakypipe.readers.reports.report import Attempts, Case, Report
from flakypipe.readers.reports.values import from_milliseconds, short_message, without_colour

# Comments and npm's banner may come first. `ok` alone is not enough: go test's plain output starts with it.
_OPENING = re.compile(r"(?:(?:[#>][^\r\n]*)?[\r\n])*+(?:1\.\.\d+(?!\S)|(?:not )?ok(?: \d+(?![\d,;])| -| *[\r\n]))")
# Any other text may come before a version line, unless it could be the header of a table.
_VERSION = re.compile(r"""(?:[^,;\t|"]*[\r\n])?TAP version \d+\s""", re.IGNORECASE)
_POINT = re.compile(r"(not\s+)?ok(?![^\s-])(?:\s+(\d{1,9})(?!\w))?\s*(?:[-\u2013]\s*)?(.*)")
_DIRECTIVE = re.compile(r"(?<![\\\w])#\s*(skip\S*|todo\b|time=)\s*(.*)", re.IGNORECASE)
_PLAN = re.compile(r"1\.\.(\d{1,9})(?!\S)")
_FAILURE_COUNT = re.compile(r"^# fail +(\d{1,9})\s*$", re.MULTILINE)
_DETAIL = re.compile(r"(duration_ms|message|error):\s*(.*)")


@dataclass
class _Point:
    indent: int
    titles: list[str]
    case: Case


def matches(head: str) -> bool:
    head = without_colour(head)
    return bool(_OPENING.match(head) or _VERSION.match(head))


def tests(text: str, report: Report) -> Iterator[Attempts]:
    report.runner = "tap"
    seen: Counter[str] = Counter()
    for point in _points(text, report):
        if point.indent:
            report.mark_partial()  # A subtest whose parent never reported has no full name.
            continue
        name = TITLE_SEPARATOR.join(point.titles)
        # Descriptions such as "should be equal" repeat freely, and TAP's order is fixed, so repeats are numbered.
        seen[name] += 1
        point.case.test_id = name if seen[name] == 1 else f"{name} #{seen[name]}"
        yield [point.case]


def _points(text: str, report: Report) -> list[_Point]:
    points: list[_Point] = []
    # node-tap's buffered subtests put the parent first, with its children in braces.
    open_parents: list[_Point] = []
    planned, reported = None, 0
    for indent, line, details in _statements(text):
        if match := _POINT.match(line):
            reported += not indent
            point = _point(match, indent, details, report, reported)
            if line.endswith("{"):
                open_parents.append(point)
            else:
                _adopt_children(point, points)
        elif line == "}" and open_parents:
            _adopt_children(open_parents.pop(), points)
        elif not indent and (plan := _PLAN.match(line)):
            planned = (planned or 0) + int(plan[1])
        elif line.lower().startswith("bail out!"):
            report.mark_partial(f"The run gave up: {short_message(line)}")
            break
    while open_parents:
        _adopt_children(open_parents.pop(), points)
    if planned is None or reported < planned:
        expected = "no plan" if planned is None else f"a plan of {planned:,}"
        report.mark_partial(f"The report is cut short: it has {counted(reported, 'result')} and {expected}.")
    elif reported > planned:
        report.add_error(f"It has {counted(reported, 'result')} and a plan of {planned:,}")
    if summary := _FAILURE_COUNT.findall(text[-1000:]):
        report.check_count("The summary", summary[-1:], sum(point.case.outcome is Outcome.FAILED for point in points))
    return points


def _statements(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each line with its indentation and the YAML block or comments under it, which may quote anything."""
    indent, statement, details = 0, "", list[str]()
    block_indent = None
    for raw in lines(without_colour(text)):
        if not (line := raw.strip()):
            continue
        depth = len(raw) - len(raw.lstrip())
        if block_indent is not None and depth >= block_indent and (line != "..." or depth > block_indent):
            details += [line] if len(details) < 100 else []
        elif line in ("---", "..."):
            block_indent = depth if line == "---" and depth > indent else None
        elif line.startswith("#"):
            details += [line.lstrip("# ")] if len(details) < 100 and not line.startswith("# Subtest") else []
        else:
            yield indent, statement, details
            indent, statement, details, block_indent = depth, line, [], None
    yield indent, statement, details


def _point(match: re.Match[str], indent: int, details: list[str], report: Report, position: int) -> _Point:
    title = match[3].removesuffix("{")
    case = Case("", Outcome.FAILED if match[1] else Outcome.PASSED)
    if directive := _DIRECTIVE.search(title):
        title = title[: directive.start()]
        if directive[1].lower() == "time=":
            case.duration_s = from_milliseconds(directive[2].strip().removesuffix("ms"))
        else:
            case.outcome, case.message = Outcome.SKIPPED, directive[2]
    fields = {found[1]: found[2].strip("'\"|>-") for line in reversed(details) if (found := _DETAIL.match(line))}
    case.duration_s = case.duration_s or from_milliseconds(fields.get("duration_ms"))
    if case.outcome is Outcome.FAILED:
        case.message = fields.get("message") or fields.get("error") or "\n".join(details)
    title = title.strip().replace("\\#", "#")
    if not title:
        # Every TAP file has a test 1, so a bare number needs the name of its file.
        number = match[2] or str(position)
        title = number if indent else join_id(re.split(r"[/\\!]", report.name)[-1].partition(".")[0], number)
    return _Point(indent, [title], case)


def _adopt_children(parent: _Point, points: list[_Point]) -> None:
    """Add a parent, and prefix its title to its subtests, which come before it and are indented further."""
    for point in reversed(points):
        if point.indent <= parent.indent:
            break
        point.titles.insert(0, parent.titles[0])
        if len(point.titles) > limits.NESTING:
            raise limits.PastLimit(limits.NESTING, "levels of nesting")
        point.indent = parent.indent
    points.append(parent)
