"""The branch of a workflow run, and the variant of an artifact."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from flakypipe.ci.github.api import Artifact, Repository, Run
from flakypipe.ci.run_facts import DETACHED
from flakypipe.config.key_pattern import USUAL_MAIN_BRANCHES

# Other events, such as workflow_run and issue_comment, name the default branch whatever code they check out.
_TEST_THEIR_COMMIT = ("push", "schedule", "workflow_dispatch", "repository_dispatch", "merge_group", "release")
_WORD = r"(?<![a-z0-9])(?:{})(?![a-z0-9]|\.\d)"
_SAYS_NOTHING = "tests?|results?|reports?|(?:test)(?:results|reports)|junit|xunit|pytest|surefire|xml|artifacts?"
_COUNTER = r"(?:attempt|run|build|shard)[-_ ]?\d+(?:[-_ ]?(?:of|-|_)[-_ ]?\d+(?![\d.]))?"
_DATE = r"20\d\d-?[01]\d-?[0-3]\d(?:[-_T ]\d\d(?:[-_.]?\d\d){1,2}Z?)?"
# A smaller run number cannot be told from a version, as in node-18.
_LEAST_TELLING_NUMBER = 1000


def is_own(run: Run, repository: Repository) -> bool:
    """It tested the commit that it names, in this repository. A deleted fork leaves no head_repository."""
    return run.event in _TEST_THEIR_COMMIT and bool(run.head_repository and run.head_repository.id == repository.id)


def branch_of(run: Run, repository: Repository, main_branch: str) -> str | None:
    """None if there is no telling what it tested."""
    branch = run.head_branch or DETACHED
    if is_own(run, repository):
        return branch
    if run.event not in _TEST_THEIR_COMMIT and not run.event.startswith("pull_request"):
        return None
    if branch not in (DETACHED, main_branch, repository.default_branch, *USUAL_MAIN_BRANCHES):
        return branch
    return "/".join(["pull", *(str(request.number) for request in (run.pull_requests or [])[:1]), branch])


def variants_of(artifacts: Sequence[tuple[Artifact, Run]], pattern: re.Pattern[str] | None) -> dict[int, str]:
    """By artifact. Where two workflows give one commit the same variant, each puts its own name first.

    They may be two platforms, and a break on one would then look like a flake.
    """
    variants = {artifact.id: _variant(artifact.name, run, pattern) for artifact, run in artifacts}
    workflows = defaultdict(set)
    for artifact, run in artifacts:
        if run.event in _TEST_THEIR_COMMIT:
            workflows[variants[artifact.id], run.head_sha, run.head_branch].add(run.path)
    shared = {variant for (variant, *_), paths in workflows.items() if len(paths) > 1}
    for artifact, run in artifacts:
        if variants[artifact.id] in shared:
            variants[artifact.id] = f"{PurePosixPath(run.path.partition('@')[0]).stem}/{variants[artifact.id]}".strip(
                "/"
            )
    return variants


def _variant(name: str, run: Run, pattern: re.Pattern[str] | None) -> str:
    if pattern and (found := pattern.search(name)):
        return "-".join(filter(None, found.groups() or [found[0]]))
    of_the_run = [rf"{run.id}(?:[-_]\d\d?$)?", rf"{re.escape(run.head_sha[:7])}[0-9a-f]*", "[0-9a-f]{40}"]
    if run.run_number >= _LEAST_TELLING_NUMBER:
        of_the_run.append(str(run.run_number))
    rest = re.sub(_WORD.format("|".join([_COUNTER, _DATE, *of_the_run, _SAYS_NOTHING])), "\0", name, flags=re.I)
    return "-".join(filter(None, (part.strip("-_. (),") for part in rest.split("\0"))))
