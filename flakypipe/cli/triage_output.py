"""Format a triage as text, as JSON, or as Markdown for a pull request."""

import json
import re
from collections import Counter
from collections.abc import Callable
from itertools import accumulate

from flakypipe.core.privacy import mask_text
from flakypipe.core.text import counted, named, printable
from flakypipe.gate.findings import Finding, Label, Triage

# GitHub refuses a comment of more than 65,536 characters.
_MARKDOWN_CHARACTERS = 60_000
_PROBLEMS_SHOWN = 20
_MESSAGE_CHARACTERS = 200
_HEADINGS = {
    Label.NEW: "Yours",
    Label.ALREADY_BROKEN: "Already broken on main",
    Label.MUTED: "Muted",
    Label.NEW_FLAKE: "Flaky",
    Label.KNOWN_FLAKY: "Flaky",
}


def as_text(triage: Triage) -> str:
    lines = []
    for finding in triage.findings:
        lines.append(f"{_label(finding).upper()}  {name_of(finding)}")
        lines += [f"    {text}" for text in (first_message(finding), mask_text(finding.evidence)) if text]
    lines += [f"PROBLEM  {mask_text(problem)}" for problem in triage.problems]
    return "\n".join(map(printable, [*lines, *([""] if lines else []), _summary(triage)]))


def as_json(triage: Triage) -> str:
    failures = [
        {
            "test_id": finding.test.test_id,
            "variant": finding.test.variant,
            "label": finding.label,
            "is_excused": finding.is_excused,
            "evidence": mask_text(finding.evidence),
            "verdict": finding.test.verdict,
            "attempts": len(finding.test.attempts),
            "reruns": finding.reruns,
            "message": next(iter(finding.test.messages), ""),
        }
        for finding in triage.findings
    ]
    whole = {
        "format_version": 1,
        "is_passed": triage.is_passed,
        "tests": triage.tests,
        "passed_on_retry": triage.passed_on_retry,
        "failures": failures,
        "problems": list(map(mask_text, triage.problems)),
        "notices": list(map(mask_text, triage.notices)),
    }
    return json.dumps(whole, indent=1)


def as_markdown(triage: Triage) -> str:
    return _markdown(triage, _summary(triage), _MARKDOWN_CHARACTERS, has_headings=False)


def as_review(triage: Triage, job: str, room: int = _MARKDOWN_CHARACTERS) -> str:
    """Return Markdown for a pull request's author, with the failures grouped by who should look at them."""
    return _markdown(triage, f"{_code(job)} {_summary(triage)}" if job else _summary(triage), room, has_headings=True)


def heading_of(finding: Finding) -> str:
    return _HEADINGS[finding.label] if finding.is_excused or finding.label is Label.NEW else "Not cleared"


def _markdown(triage: Triage, title: str, room: int, *, has_headings: bool) -> str:
    items = [f"- **Problem:** {_code(mask_text(problem))}" for problem in triage.problems[:_PROBLEMS_SHOWN]]
    items += [f"- Note: {_code(mask_text(notice))}" for notice in triage.notices[:_PROBLEMS_SHOWN]]
    heading = ""
    for finding in triage.findings:
        details = [_code(first_message(finding))] if first_message(finding) else []
        head = f"- **{_label(finding).capitalize()}:** {_code(name_of(finding))}"
        if has_headings and heading != (heading := heading_of(finding)):
            head = f"\n#### {heading}\n\n{head}"
        items.append("  \n  ".join([head, *details, _prose(mask_text(finding.evidence))]))
    shown = sum(length <= room for length in accumulate(len(item) + 1 for item in items))
    more = [f"- And {len(items) - shown:,} more."] * (shown < len(items))
    return "\n".join([f"### {title}", "", *items[:shown], *more]).rstrip()


RENDERERS: dict[str, Callable[[Triage], str]] = {"text": as_text, "json": as_json, "markdown": as_markdown}


def _summary(triage: Triage) -> str:
    labels = ", ".join(f"{count:,} {label}" for label, count in Counter(map(_label, triage.findings)).items())
    parts = [
        f"{counted(len(triage.findings), 'failure')} in {counted(triage.tests, 'test')}{labels and f' ({labels})'}"
    ]
    if triage.passed_on_retry:
        parts.append(f"{triage.passed_on_retry:,} passed on a retry")
    if triage.problems:
        parts.append(f"{counted(len(triage.problems), 'problem')} with the run")
    return f"{'Passed' if triage.is_passed else 'Failed'}: {'; '.join(parts)}."


def _label(finding: Finding) -> str:
    words = finding.label.replace("_", " ")
    is_withheld = finding.label in (Label.ALREADY_BROKEN, Label.MUTED) and not finding.is_excused
    return f"{words} but not excused" if is_withheld else words


def name_of(finding: Finding) -> str:
    return named(finding.test.test_id, finding.test.variant)


def first_message(finding: Finding) -> str:
    return next(iter(finding.test.messages), "").partition("\n")[0][:_MESSAGE_CHARACTERS]


def _code(text: str) -> str:
    """Wrap the text in a code span, where nothing becomes markup, a link or a mention."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}"


def _prose(text: str) -> str:
    """Put each unusual word of our own sentence in a code span, since a path or a commit's name may hold anything."""
    return " ".join(
        word if re.fullmatch(r"\(?[A-Za-z0-9,'%-]*\)?[.,;:]?", word) else _code(word) for word in text.split(" ")
    )
