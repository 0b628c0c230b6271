"""The change that was tested: what it builds on, and which paths it touches."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from flakypipe.ci.git import HISTORY_DEPTH, Repository
from flakypipe.ci.run_facts import Given, describe_run
from flakypipe.ci.systems import CiJob, detect_job
from flakypipe.core.edits import is_prose
from flakypipe.core.text import counted

log = logging.getLogger("flakypipe")


@dataclass(frozen=True)
class Change:
    # The merge base and its first-parent ancestors, newest first. Empty if there is none to be found.
    line: Sequence[str] = ()
    # None if unknown.
    paths: Sequence[str] | None = None
    # The user or the CI system named the base. Otherwise it is a guess from whatever repository we stand in.
    is_stated: bool = False
    is_pull_request: bool = False

    @property
    def is_only_prose(self) -> bool:
        return self.paths is not None and all(map(is_prose, self.paths))


def find_change(
    repository: Repository, environment: Mapping[str, str], main_branch: str, base: str = "", paths: Sequence[str] = ()
) -> Change:
    ci = detect_job(environment)
    head, is_stated = repository.commit("HEAD"), bool(base or ci.pull_request)
    merge_base = _merge_base(repository, ci, head, main_branch, base) if head else base or _base_named_by(ci)
    if head and merge_base == head and not (base and repository.differing(head)):
        # A run on the main line: its own upload must not excuse it.
        merge_base = next(iter(repository.parents(head)), "")
    line = [merge_base] if merge_base else []
    changed = list(paths) or None
    if found := repository.commit(merge_base):
        line = repository.ask("rev-list", "--first-parent", f"--max-count={HISTORY_DEPTH}", found, "--").split()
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


def _base_named_by(ci: CiJob) -> str:
    return ci.pull_request.base_commit if ci.pull_request else ""
