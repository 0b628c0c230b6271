"""Find the main line's new commits, date them so that time and position give their order, and store them in git/."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from flakypipe.ci.git import Repository
from flakypipe.ci.upload.sending import entries_if_any, pack, put_once
from flakypipe.core.privacy import Anonymizer, is_bot
from flakypipe.core.titles import title_of
from flakypipe.errors import InputError
from flakypipe.readers.uploads.manifest import FIRST_SHALLOW_POSITION, GIT_KEY, GitManifest, StoredCommit
from flakypipe.storage import Store

_CLOCK_DRIFT_S = 600


@dataclass(frozen=True)
class Tip:
    """A tip is the last commit of an upload, from which the next upload can continue."""

    commit: str
    position: int
    time: int
    # A tip is complete if the uploads up to it hold every commit back to the root, each with its changed paths.
    is_complete: bool


@dataclass(frozen=True)
class NewCommits:
    commits: list[StoredCommit]
    is_complete: bool

    @property
    def tip(self) -> Tip:
        last = self.commits[-1]
        return Tip(last.commit, last.position, int(last.timestamp.timestamp()), self.is_complete)


@dataclass(frozen=True)
class _Logged:
    commit: str
    time: int
    author: str = field(repr=False)
    author_name: str = field(repr=False)
    message: str = field(repr=False)


def find_tip(repository: Repository, ref: str | None, main_branch: str) -> str:
    repository.run("rev-parse", "--git-dir")
    if ref:
        tip = repository.commit(ref) or repository.tip_of(ref)
    else:
        tip = repository.tip_of(main_branch) or (repository.tip_of("master") if main_branch == "main" else "")
    if not tip:
        raise InputError(
            f"{repository.path} has no branch or commit {ref or main_branch}. "
            "Fetch it, set main_branch, or name the newest commit of the main line with --ref."
        )
    return tip


def new_commits(
    repository: Repository, tip: str, stored: list[Tip], anonymizer: Anonymizer | None, now: datetime
) -> NewCommits:
    line = _log(repository, tip)
    cut_off_parent = repository.first_parent(line[0].commit)
    index_of = {cut_off_parent: -1} | {logged.commit: index for index, logged in enumerate(line)}
    # A full clone sends again the commits that shallow clones left incomplete.
    usable = [known for known in stored if known.commit in index_of and (known.is_complete or cut_off_parent)]
    anchor = max(usable, key=lambda known: (index_of[known.commit], known.is_complete), default=None)
    if anchor:
        start, position, time = index_of[anchor.commit] + 1, anchor.position + 1, anchor.time
    else:
        after_stored = max([FIRST_SHALLOW_POSITION, *(known.position + 1 for known in stored)])
        start, position, time = 0, after_stored if cut_off_parent else 0, 0
    bases = {line[index].commit: line[index - 1].commit if index else "" for index in range(start, len(line))}
    lacks_paths = bool(cut_off_parent) and start == 0
    if lacks_paths:
        del bases[line[0].commit]  # Without its parent to compare with, the commit would seem to add every file.
    paths = repository.changed_paths(bases)
    commits: list[StoredCommit] = []
    for logged in line[start:]:
        # No commit lands before its parent or after now, so a commit with such a time gets its parent's.
        time = max(time, logged.time) if logged.time <= now.timestamp() + _CLOCK_DRIFT_S else time
        commits.append(
            StoredCommit(
                commit=logged.commit,
                timestamp=datetime.fromtimestamp(time, UTC),
                position=position + len(commits),
                author=anonymizer.pseudonym(logged.author) if anonymizer and logged.author.strip() else None,
                paths=paths.get(logged.commit, []),
                title=title_of(logged.message, logged.author, logged.author_name),
                is_by_bot=is_bot(f"{logged.author_name} <{logged.author}>"),
            )
        )
    return NewCommits(commits, not lacks_paths and (anchor is None or anchor.is_complete))


def _log(repository: Repository, tip: str) -> list[_Logged]:
    """Return the first-parent history of `tip`, oldest first.

    %aE is the author's address after .mailmap, and %ct is when the commit was made or rebased.
    """
    options = ("--first-parent", "--reverse", "-z", "--no-show-signature", "--encoding=UTF-8")
    log = repository.run("log", *options, "--format=%H%n%ct%n%aE%n%aN%n%B%n.", tip, "--")
    entries = (entry.removesuffix(".").split("\n", 4) for entry in log.split("\0") if entry)
    return [_Logged(commit, int(time) if time.isdecimal() else 0, *rest) for commit, time, *rest in entries]


def stored_tips(store: Store, key_id: str | None) -> list[Tip]:
    """Return the tips of the uploads made with this anonymization key, so that a new key sends every author again."""
    names = (GIT_KEY.fullmatch(entry.key) for entry in entries_if_any(store, _folder(key_id)) if entry.size)
    return [Tip(name[3], int(name[1]), int(name[2]), name[4] == "complete") for name in names if name]


def store_commits(store: Store, new: NewCommits, manifest: GitManifest) -> bool:
    """Store the commits, and return False if an upload that ends at the same commit is already there."""
    tip = new.tip
    name = f"{tip.position:010}-{tip.time}-{tip.commit}-{'complete' if tip.is_complete else 'partial'}.tar.gz"
    lines = "".join(f"{commit.model_dump_json()}\n" for commit in new.commits).encode()
    return put_once(store, f"{_folder(manifest.key_id)}/{name}", pack(manifest, [("commits.jsonl", lines)]))


def _folder(key_id: str | None) -> str:
    return f"git/{key_id or 'no-authors'}"
