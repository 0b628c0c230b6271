"""Find the commit that the tested change builds on, and the paths that the change touches."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from flakypipe.ci.git import Repository
from flakypipe.ci.run_facts import Given, describe_run
from flakypipe.ci.systems import CiJob, detect_job
from flakypipe.core.edits import Edits, is_prose
from flakypipe.core.text import counted

log = logging.getLogger("flakypipe")


@dataclass(frozen=True)
class Change:
    # The line is the merge base and its first-parent ancestors, newest first. It is empty if no base was found.
    line: Sequence[str] = ()
    # The changed paths are None if they are unknown.
    paths: Sequence[str] | None = None
    # The base is stated if the user or the CI system named it. Otherwise it is guessed from the current repository.
    is_stated: bool = False
    is_pull_request: bool = False

    @property
    def base(self) -> str:
        return self.line[0] if self.line else ""

    @cached_property
    def edits(self) -> Edits:
        return Edits(self.paths or ())

    @property
    def is_only_prose(self) -> bool:
        return self.paths is not None and all(map(is_prose, self.paths))


def find_change(
    repository: Repository, environment: Mapping[str, str], main_branch: str, base: str = "", paths: Sequence[str] = ()
) -> Change:
    ci = detect_job(environment)
    head, is_stated = repository.commit("HEAD"), bool(base or ci.pull_request)
    if head:
        merge_base = _merge_base(repository, ci, head, main_branch, base)
    else:
        merge_base = base or (ci.pull_request.base_commit if ci.pull_request else "")
    if head and merge_base == head and not (base and repository.differing(head)):
        # The run is on the main line. Its base is the parent, so that its own upload cannot excuse its failures.
        merge_base = repository.first_parent(head)
    line = [merge_base] if merge_base else []
    changed = list(paths) or None
    if found := repository.commit(merge_base):
        line = repository.recent_history(found)
        changed = [*paths, *repository.differing(found)]
    if repository.hides_history(merge_base):
        hidden = f"main's history beyond {counted(len(line), 'commit')}" if found else "the merge base and what changed"
        log.warning(
            "Warning: this clone is shallow and hides %s, so a test that was already broken may fail this run. "
            "Clone with fetch-depth: 0 on GitHub, or GIT_DEPTH: 0 on GitLab.",
            hidden,
        )
    return Change(line, changed, is_stated, ci.pull_request is not None)


def _merge_base(repository: Repository, ci: CiJob, head: str, main_branch: str, base: str) -> str:
    if base or ci.pull_request:
        given = Given(commit=head, base=base)
        return describe_run(given, ci, repository, main_branch, datetime.now(UTC), lambda _warning: None).base_commit
    main = repository.tip_of(main_branch) or repository.tip_of("master")
    return main and repository.merge_base(main, head)
