"""Check that the tested code is that of its commit. Results of other code get a commit id of their own."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from flakypipe.ci.git import Repository
from flakypipe.ci.systems import CiJob
from flakypipe.ci.upload.sending import sha256_of
from flakypipe.core.text import counted
from flakypipe.readers.uploads.manifest import RunManifest

_CODE = re.compile(
    r"\.(?:py[xi]?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|clj|rb|php|cs|fs|vb|swift|dart|exs?|erl|hs|lua"
    r"|pl|r|jl|[ch](?:c|pp|xx)?|mm?|sh|bats|sql|feature|robot)$",
    re.IGNORECASE,
)
# Tools put installed or generated code in these folders, and a repository may not ignore them.
_INSTALLED = re.compile(
    r"(?:^|/)(?:\.[^/]+|venv|site-packages|node_modules|vendor|build|dist|target|obj|coverage|htmlcov|[\w-]*reports?)/"
)
_GENERATED = re.compile(rb"do not (?:edit|modify)|(?:@|auto-?)generated|generated (?:by|from|file|code)", re.IGNORECASE)
_HEADER_BYTES = 500
_CHANGED_LINE = re.compile(r"^[+-](?!\+\+ |-- )(.*\S)", re.MULTILINE)
# A stamp assigns a literal, as in `__version__ = "1.4.2"`, `const BuildNumber = 17` or `AssemblyVersion("1.4")`.
_STAMP = re.compile(
    r"""(?:version|revision|commit|build|git_?sha)[\w"']*(?:: ?\w+| string)? *[:=( ] *(?:["'][^"']*["']|[\d.]+)\W*$""",
    re.IGNORECASE,
)
# Many jobs make a script executable, which changes no code.
_DIFF = ("-c", "core.fileMode=false", "diff", "--no-renames", "--no-ext-diff", "--ignore-submodules=untracked")
_MOST_INSPECTED = 200
_KEPT_APART = "The results are stored apart from that commit's, and are not history."


@dataclass(frozen=True)
class WorkTree:
    """An instance records how the work tree differs from `head`."""

    head: str = ""
    # The edits map each edited file, and each new source file, to a hash of its content.
    edits: Mapping[str, str] = field(default_factory=dict)
    # Routine edits are those that a build makes on every commit: lock files, settings, version stamps, generated code.
    routine: Collection[str] = ()


def look_at_work_tree(repository: Repository) -> WorkTree:
    if not (head := repository.commit("HEAD")) or repository.try_run("rev-parse", "--is-inside-work-tree") != "true":
        return WorkTree()
    top = Repository(repository.root)
    edited = top.listed(*_DIFF, "--name-only", "-z", head, "--")
    staged = set(top.listed(*_DIFF, "--name-only", "-z", "--cached", head, "--")) if edited else set()
    untracked = top.listed("ls-files", "-z", "--others", "--exclude-standard")
    added = [path for path in untracked if _CODE.search(path) and not _INSTALLED.search(path)]
    # A build stages nothing, but `git merge --no-commit` and `git apply --index` do.
    unstaged = [path for path in edited if path not in staged]
    written = [path for path in unstaged if _CODE.search(path) and not _is_generated(top, path)]
    stamped = [path for path in written[:_MOST_INSPECTED] if _is_stamped(top, path)]
    routine = {*added, *unstaged}.difference(written).union(stamped)
    return WorkTree(head, {path: _digest(top.path / path) for path in (*edited, *added)}, routine)


def as_tested(
    run: RunManifest,
    ci: CiJob,
    repository: Repository,
    before: WorkTree | None,
    outputs: Collection[Path],
    tell: Callable[[str], None],
) -> RunManifest:
    """Return the run, under a commit id of its own if the tested code is not that of its commit.

    `before` is the work tree that the tests started in, if they ran here. `outputs` are the files being uploaded.
    """
    if (request := ci.pull_request) and run.commit in (request.base_commit, request.target_commit):
        tell(f"Warning: This pull request's job names a commit of its target. {_KEPT_APART}")
        return _with_dirty_commit(run, request.head_commit)
    if not before and run.commit != repository.commit("HEAD"):
        return run  # The reports come from elsewhere, so this work tree says nothing about them.
    tree, uploaded = before or look_at_work_tree(repository), {file.resolve() for file in outputs}
    edited = sorted(path for path in tree.edits if (repository.root / path).resolve() not in uploaded)
    paths = [path for path in edited if not (ci.is_ci and path in tree.routine)]
    if not paths:
        if edited:
            tell(f"The job changed {_format_paths(edited)}, as builds do. The results count as the commit's.")
        return run
    tell(f"Warning: The work tree has uncommitted changes to {_format_paths(paths)}. {_KEPT_APART}")
    run = run.model_copy(update={"uncommitted_paths": paths, "changed_paths": sorted({*run.changed_paths, *paths})})
    return _with_dirty_commit(run, repr([(path, tree.edits[path]) for path in paths]))


def _with_dirty_commit(run: RunManifest, difference: str) -> RunManifest:
    """Give this state of the code its own commit id, or a failure and the pass after its fix would look flaky."""
    commit = f"{run.commit}-dirty-{hashlib.sha256(difference.encode()).hexdigest()[:8]}"
    return run.model_copy(update={"commit": commit, "branch": f"dirty/{run.branch}".rstrip("/")})


def _format_paths(paths: list[str]) -> str:
    return f"{paths[0]} and {counted(len(paths) - 1, 'other file')}" if paths[1:] else paths[0]


def _is_generated(top: Repository, path: str) -> bool:
    try:
        with (top.path / path).open("rb") as content:
            return bool(_GENERATED.search(content.read(_HEADER_BYTES)))
    except OSError:
        return False


def _is_stamped(top: Repository, path: str) -> bool:
    lines = _CHANGED_LINE.findall(top.try_run(*_DIFF, "--no-color", "--unified=0", "HEAD", "--", f":(literal){path}"))
    return bool(lines) and all(_STAMP.search(line[-300:]) for line in lines)


def _digest(file: Path) -> str:
    """Return the hash of the file's content, or an empty string for a deleted file or a submodule."""
    try:
        return sha256_of(file)
    except OSError:
        return ""
