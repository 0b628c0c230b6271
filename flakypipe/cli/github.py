"""Show a gate's result on GitHub: annotations, the job summary and the pull request's comment."""

import os
from collections.abc import Mapping
from pathlib import Path

import click

from flakypipe.ci.github.comment import Thread
from flakypipe.ci.systems import detect_job
from flakypipe.cli.output import notice
from flakypipe.cli.triage_output import as_review, first_message, heading_of, name_of
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import printable
from flakypipe.gate.findings import Finding, Triage
from flakypipe.github import GitHub, GitHubError

# GitHub shows at most 10 errors and 10 warnings for a step.
_MOST_ANNOTATIONS = 20
# Several jobs share the 65,536 characters of one comment.
_SECTION_CHARACTERS = 8_000
_IN_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def publish(result: Triage, job: str, token: str, environment: Mapping[str, str]) -> None:
    """Write the annotations, summary and comment. A failure only warns, since a fork's token may not comment."""
    job = " / ".join(filter(None, (_workflow(environment), job)))
    workspace = Path(environment.get("GITHUB_WORKSPACE") or ".").resolve()
    for problem in result.problems[: _MOST_ANNOTATIONS // 4]:
        _annotate("error", {"title": "flakypipe"}, printable(mask_text(problem)))
    for finding in result.findings[:_MOST_ANNOTATIONS]:
        title = printable(f"{heading_of(finding)}: {name_of(finding)}")
        text = "\n".join(printable(line) for line in (first_message(finding), finding.evidence) if line)
        _annotate("warning" if finding.is_excused else "error", _location(finding, workspace) | {"title": title}, text)
    try:
        if summary := environment.get("GITHUB_STEP_SUMMARY"):
            with Path(summary).open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{as_review(result, job)}\n")
    except OSError as error:
        notice(f"The job summary was not written: {error.strerror}.")
    request = detect_job(environment).pull_request
    api, repository = environment.get("GITHUB_API_URL"), environment.get("GITHUB_REPOSITORY")
    if token and api and repository and request and request.number.isdecimal():
        try:
            is_news = bool(result.findings or result.problems)
            thread = Thread(GitHub(api, token.strip()), repository, request.number)
            thread.show(job, as_review(result, job, _SECTION_CHARACTERS), is_news)
        except GitHubError as error:
            notice(f"The pull request's comment was not updated. {error} The job summary says the same.")


def _workflow(environment: Mapping[str, str]) -> str:
    """Return the workflow's file name, or else its name. Workflows can share a name or a job name, but not a file."""
    file = environment.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].rpartition("/")[2]
    return file or environment.get("GITHUB_WORKFLOW", "")


def _annotate(level: str, properties: Mapping[str, str], message: str) -> None:
    listed = ",".join(f"{name}={value.translate(_IN_PROPERTY)}" for name, value in properties.items())
    # The runner reads commands from both streams, and standard output may be JSON.
    click.echo(f"::{level} {listed}::{message.translate(_IN_MESSAGE)}", err=True)


def _location(finding: Finding, workspace: Path) -> dict[str, str]:
    """Return the file and line to annotate, if the file is in the workspace.

    A report may give the path relative to the current folder or to the workspace, or only in the test's id.
    """
    names = filter(None, (finding.file, finding.test.file, finding.test.test_id.partition("::")[0]))
    for path in (folder / name for name in names for folder in (Path.cwd(), workspace)):
        if os.path.isfile(path) and path.resolve().is_relative_to(workspace):  # noqa: PTH113
            line = {"line": str(finding.line)} if finding.line else {}
            return {"file": path.resolve().relative_to(workspace).as_posix()} | line
    return {}
