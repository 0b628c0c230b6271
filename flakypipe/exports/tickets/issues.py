"""Update a repository's issues to match the tickets. Issues are the only record, so a killed run loses nothing."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flakypipe.config import Settings
from flakypipe.exports.tickets.causes import Ticket, digest
from flakypipe.github import GitHub, GitHubError

# GitHub asks for a second between requests that write.
PAUSE_S = 1
_MARKER = re.compile(r"<!-- flakypipe (\S+) cause (\w+) tests ([\w ]*) -->")
_TESTS_IN_MARKER = 200


@dataclass(frozen=True)
class Issue:
    number: int
    key: str
    tests: frozenset[str]
    body: str
    title: str
    is_open: bool
    closed_at: datetime | None


def update_issues(
    github: GitHub, repository: str, tickets: Sequence[Ticket], settings: Settings
) -> Iterator[tuple[str, int, Ticket | None]]:
    """Update the issues, and yield what was done to each: opened, updated, unchanged, reopened or closed."""
    path, label = f"repos/{repository}/issues", settings.tickets_label
    unclaimed = _our_issues(github, path, label)
    issues = _claim(tickets, unclaimed)

    def write(method: str, where: str, fields: dict[str, Any]) -> Any:
        time.sleep(PAUSE_S)
        return github.call(method, where, fields)

    still_flaky = {digest(test) for ticket in tickets for test in ticket.tests}
    for stale in (each for each in unclaimed if each.is_open):
        is_merged = not still_flaky.isdisjoint(stale.tests)
        why = (
            "Another issue now covers these tests." if is_merged else "These tests were fixed, or have stopped flaking."
        )
        ending = {"state": "closed", "state_reason": "not_planned" if is_merged else "completed"}
        write("PATCH", f"{path}/{stale.number}", ending | {"body": f"{why}\n\n{stale.body}"})
        yield "closed", stale.number, None
    room = settings.tickets_max - sum(issue.is_open for issue in issues.values())
    for ticket in tickets:
        tests = " ".join(map(digest, ticket.tests[:_TESTS_IN_MARKER]))
        fields = {
            "title": ticket.title,
            "body": f"{ticket.body}\n\n<!-- flakypipe {label} cause {ticket.key} tests {tests} -->",
        }
        issue = issues.get(ticket.key)
        if issue and issue.is_open:
            if is_changed := fields != {"title": issue.title, "body": issue.body}:
                write("PATCH", f"{path}/{issue.number}", fields)
            yield "updated" if is_changed else "unchanged", issue.number, ticket
        elif room > 0 and not issue:
            room -= 1
            yield "opened", write("POST", path, fields | {"labels": [label]})["number"], ticket
        # An issue that a person closed stays closed until the next flake.
        elif (
            room > 0 and issue and (not issue.closed_at or ticket.last_flake_at > issue.closed_at or _we_closed(issue))
        ):
            room -= 1
            write("PATCH", f"{path}/{issue.number}", fields | {"state": "open"})
            yield "reopened", issue.number, ticket


def _we_closed(issue: Issue) -> bool:
    """A ticket's body starts with its cost. When we close an issue, we put the reason before that."""
    return not issue.body.startswith("Cost")


def _our_issues(github: GitHub, path: str, label: str) -> list[Issue]:
    """List our issues. The newest are read even if unlabelled: GitHub drops labels that the token may not set."""
    listing = f"{path}?state=all&sort=created"
    pages = [*github.pages(f"{listing}&direction=asc&labels={label}"), next(github.pages(f"{listing}&direction=desc"))]
    if not all(isinstance(page, list) for page in pages):
        raise GitHubError(f"{github.api_url} answered with no list of issues.")
    issues = {}
    for each in (each for page in pages for each in page if "pull_request" not in each):
        body = (each.get("body") or "").replace("\r\n", "\n")
        # The last marker is ours, whatever a message above it says.
        scope, key, tests = [("", "", ""), *_MARKER.findall(body)][-1]
        labels = {it["name"] if isinstance(it, dict) else it for it in each.get("labels") or ()}
        if scope == label and (label in labels or github.is_ours(each)):
            closed_at = each.get("closed_at") and datetime.fromisoformat(each["closed_at"])
            is_open = each["state"] == "open"
            issues[each["number"]] = Issue(
                each["number"], key, frozenset(tests.split()), body, each["title"], is_open, closed_at
            )
    return sorted(issues.values(), key=lambda issue: (not issue.is_open, issue.number))


def _claim(tickets: Sequence[Ticket], unclaimed: list[Issue]) -> dict[str, Issue]:
    """Remove each ticket's issue from `unclaimed`, and return those issues by the ticket's key.

    An issue matches by key, or else by a shared test, because a diagnosis or a new message changes a cause's key.
    """
    issues = {}
    for by_key in (True, False):
        for ticket in (ticket for ticket in tickets if ticket.key not in issues):
            tests = set(map(digest, ticket.tests))
            fitting = (each for each in unclaimed if (each.key == ticket.key if by_key else each.tests & tests))
            if issue := next(fitting, None):
                issues[ticket.key] = issue
                unclaimed.remove(issue)
    return issues
