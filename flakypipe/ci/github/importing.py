"""Choose the artifacts that a source lacks, and store each as an upload."""

import hashlib
import json
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

from flakypipe.ci.git import origin_digest
from flakypipe.ci.github.actions import Actions, Artifact, Repository, Run, branch_of, commit_of, is_own, variants_of
from flakypipe.ci.upload.runs import IMPORTED_KEY, store_imported, with_reports
from flakypipe.ci.upload.sending import entries_if_any, put_once, sha256_of
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.github import BrokenDownload, GitHubError, Gone
from flakypipe.readers.content import Content
from flakypipe.readers.reports import is_report, limits
from flakypipe.readers.reports.detection import HEAD_BYTES
from flakypipe.readers.reports.files import ReportFile, find_reports
from flakypipe.readers.uploads.envelope import open_upload
from flakypipe.readers.uploads.manifest import Lineage, RunManifest
from flakypipe.storage import Store

_COMMITS_FOLDER = "git/github"
_PROGRESS_EVERY_S = 3
_MOST_FAILURES_IN_A_ROW = 5
# GitHub's clock and the store's may differ by this much.
_CLOCK_DRIFT = timedelta(days=1)


class Status(StrEnum):
    IMPORTED = "imported"
    KNOWN = "seen before"
    UPLOADED = "already sent by upload"
    NO_REPORT = "with no test report"
    EXPIRED = "expired or deleted"
    UNWANTED = "left out by --artifacts or --days"
    TOO_LARGE = "over --max-mb"
    UNFINISHED = "of runs that have not finished"
    UNCLEAR = "of runs that do not say which code they tested"
    FAILED = "failed"


@dataclass(frozen=True)
class ImportOptions:
    names: Sequence[str]
    since: datetime | None
    most_bytes: int
    variant_pattern: re.Pattern[str] | None
    main_branch: str

    def is_recent(self, artifact: Artifact) -> bool:
        return not (self.since and artifact.created_at) or artifact.created_at >= self.since

    def wants(self, artifact: Artifact) -> bool:
        return self.is_recent(artifact) and any(fnmatchcase(artifact.name.lower(), name.lower()) for name in self.names)


class Import:
    def __init__(
        self,
        actions: Actions,
        repository: Repository,
        store: Store,
        options: ImportOptions,
        tell: Callable[[str], None],
    ) -> None:
        self._actions, self._repository, self._store = actions, repository, store
        self._options, self._tell = options, tell
        self._stored = _Stored(store)
        self._starts: dict[tuple[int, int], datetime | None] = {}
        self._told_at = time.monotonic()
        # A listing error is raised last, so that the artifacts listed before it are still fetched.
        self._listing_error: GitHubError | None = None
        self.counts: Counter[Status] = Counter()

    def run(self) -> None:
        listed = self._listed()
        variants = variants_of(listed, self._options.variant_pattern)
        on_main = self._runs_on_main([run for _, run in listed])
        main_commits = {run.head_sha for run in on_main}
        names = defaultdict(set)
        pending = []
        for artifact, run in listed:
            names[run.id].add(artifact.name)
            if status := self._reason_to_skip(artifact, run, main_commits):
                self.counts[status] += 1
            else:
                pending.append((artifact, run))
        if pending:
            self._tell(f"Fetching {counted(len(pending), 'artifact')}, oldest first, since those expire first.")
            self._stored.read_uploads(min(run.created_at for _, run in pending) - _CLOCK_DRIFT)
            new_commits = {run.head_sha for _, run in pending}
            _store_commits(self._store, (run for run in on_main if run.head_sha in new_commits))
        failures = 0
        for done, (artifact, run) in enumerate(pending, 1):
            try:
                self.counts[self._fetch(artifact, run, variants[artifact.id], names[run.id] - {artifact.name})] += 1
                failures = 0
            except Gone:
                self.counts[Status.EXPIRED] += 1
            except (BrokenDownload, InputError) as error:
                self._tell(f"Warning: {artifact.name} of run {run.id} is left out. {error}")
                self.counts[Status.FAILED] += 1
                if (failures := failures + isinstance(error, BrokenDownload)) == _MOST_FAILURES_IN_A_ROW:
                    raise
            self._progress(f"{done:,} of {len(pending):,} fetched, up to {run.created_at:%Y-%m-%d}.")
        if self._listing_error:
            raise self._listing_error

    def _listed(self) -> list[tuple[Artifact, Run]]:
        artifacts: dict[int, Artifact] = {}  # A new artifact shifts the pages, so an id can appear twice.
        try:
            for page in self._actions.artifacts():
                artifacts |= {artifact.id: artifact for artifact in page}
                self._progress(f"{counted(len(artifacts), 'artifact')} listed.")
                # The newest artifacts come first, so later pages hold nothing recent.
                if page and not any(map(self._options.is_recent, page)):
                    break
        except GitHubError as error:
            self._listing_error = error
        run_ids = {}
        for artifact in artifacts.values():
            if artifact.expired:
                self.counts[Status.EXPIRED] += 1
            elif not self._options.wants(artifact):
                self.counts[Status.UNWANTED] += 1
            elif artifact.workflow_run and artifact.workflow_run.id:
                run_ids[artifact.id] = artifact.workflow_run.id
            else:
                self.counts[Status.UNCLEAR] += 1
        runs = self._actions.runs(set(run_ids.values()))
        listed = [(artifacts[each], runs[run_id]) for each, run_id in run_ids.items() if run_id in runs]
        self.counts[Status.EXPIRED] += len(run_ids) - len(listed)
        return sorted(listed, key=lambda pair: (pair[1].created_at, pair[0].id))

    def _runs_on_main(self, runs: list[Run]) -> list[Run]:
        own, main = [run for run in runs if is_own(run, self._repository)], self._options.main_branch
        if own and all(run.head_branch != main for run in own) and self._repository.default_branch not in ("", main):
            main = self._repository.default_branch
            self._tell(f'The commits of the default branch count as history. For uploads, set main_branch = "{main}".')
        return [run for run in own if run.head_branch == main]

    def _reason_to_skip(self, artifact: Artifact, run: Run, main_commits: set[str]) -> Status | None:
        if artifact.id in self._stored.artifact_ids:
            return Status.KNOWN
        if run.status not in (None, "completed"):
            return Status.UNFINISHED  # The run may still upload its own reports.
        # A fork's run must not count for a commit of main that it happens to name.
        is_posing = commit_of(run) in main_commits and not is_own(run, self._repository)
        if is_posing or branch_of(run, self._repository, self._options.main_branch) is None:
            return Status.UNCLEAR
        return Status.TOO_LARGE if artifact.size_in_bytes > self._options.most_bytes else None

    def _fetch(self, artifact: Artifact, run: Run, variant: str, other_artifacts: set[str]) -> Status:
        with tempfile.TemporaryDirectory() as folder:
            download = Path(folder, "artifact")
            self._actions.download(artifact, download, self._options.most_bytes)
            reports = _reports_of(download, artifact.name)
            attempt, started_at = self._attempt_of(artifact, run) if reports else (None, None)
            manifest = RunManifest(
                uploaded_at=datetime.now(UTC),
                commit=commit_of(run),
                time=started_at,
                branch=branch_of(run, self._repository, self._options.main_branch) or "",
                run_id=str(run.id),
                job=artifact.name,
                attempt=attempt,
                variant=variant,
                lineage=Lineage(origin=origin_digest(self._repository.full_name)),
            )
            uploaded = self._stored.uploaded(manifest, other_artifacts)
            is_sent_whole = uploaded and sha256_of(download) in uploaded
            new = [] if is_sent_whole else [file for file in reports if sha256_of(file.path) not in uploaded]
            store_imported(self._store, artifact.id, with_reports(manifest, new), new)
        return Status.IMPORTED if new else Status.UPLOADED if reports else Status.NO_REPORT

    def _attempt_of(self, artifact: Artifact, run: Run) -> tuple[int, datetime]:
        """Return the number and start of the last attempt that began before the artifact. Artifacts name no attempt."""
        self._starts[run.id, run.run_attempt] = run.run_started_at
        for number in range(run.run_attempt, 1, -1):
            if (run.id, number) not in self._starts:
                self._starts[run.id, number] = None
                with suppress(Gone):
                    self._starts[run.id, number] = self._actions.attempt(run.id, number).run_started_at
            if (start := self._starts[run.id, number]) and start <= (artifact.created_at or start):
                return number, start
        return 1, self._starts.get((run.id, 1)) or run.created_at

    def _progress(self, text: str) -> None:
        if time.monotonic() - self._told_at >= _PROGRESS_EVERY_S:
            self._told_at = time.monotonic()
            self._tell(text)


class _Stored:
    """An instance knows which of the repository's runs the source already holds, whether imported or uploaded."""

    def __init__(self, store: Store) -> None:
        self._store, self._entries = store, entries_if_any(store, "uploads")
        self.artifact_ids = {int(name[1]) for entry in self._entries if (name := IMPORTED_KEY.fullmatch(entry.key))}
        self._uploads: defaultdict[str, list[RunManifest]] = defaultdict(list)

    def read_uploads(self, since: datetime) -> None:
        """Read the manifest of every upload since the given time.

        A pull request's upload cannot be found by key: it is stored under a trial merge that the API does not name.
        """
        for entry in self._entries:
            if entry.size and entry.modified_at >= since and not IMPORTED_KEY.fullmatch(entry.key):
                with (
                    suppress(InputError),
                    self._store.local_copy(entry.key) as file,
                    open_upload(Content.of(file)) as (manifest, _),
                ):
                    if isinstance(manifest, RunManifest):
                        self._uploads[manifest.run_id or manifest.commit].append(manifest)

    def uploaded(self, run: RunManifest, other_artifacts: Collection[str]) -> set[str]:
        """Return the hashes of the reports that `upload` sent for this attempt of the run.

        Two variants can write the same bytes, so an upload that is named after another artifact does not count.
        """

        def is_of_another_artifact(upload: RunManifest) -> bool:
            name = upload.variant.lower()
            return name not in run.job.lower() and any(name in other.lower() for other in other_artifacts)

        return {
            report.sha256
            for upload in (*self._uploads[run.run_id], *self._uploads[run.commit])
            if upload.attempt in (None, run.attempt) and not is_of_another_artifact(upload)
            for report in upload.reports
        }


def _store_commits(store: Store, runs: Iterable[Run]) -> None:
    """Store the commits, each dated by its first run.

    Results would give the wrong date to a commit whose first attempt has lost its artifacts.
    """
    first = {run.head_sha: run for run in sorted(runs, key=lambda run: run.created_at, reverse=True)}
    rows = (
        {"commit": commit, "timestamp": run.created_at.isoformat(), "author": "", "title": run.title}
        for commit, run in sorted(first.items())
    )
    if lines := "".join(f"{json.dumps(row)}\n" for row in rows).encode():
        put_once(store, f"{_COMMITS_FOLDER}/{hashlib.sha256(lines).hexdigest()[:16]}.jsonl", lines)


def _reports_of(download: Path, name: str) -> list[ReportFile]:
    """Unpack the reports beside `download`. They are numbered, because a member's name is not a safe path."""
    with download.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    try:
        files = _members(download) if is_zip else [ReportFile(name, download)]
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError):
        raise InputError("The zip archive is damaged or cut short.") from None
    return [file for file in files if find_reports([str(file.path)], lambda _warning: None)]


def _members(download: Path) -> list[ReportFile]:
    files, room = [], limits.UNPACKED_BYTES
    with zipfile.ZipFile(download) as archive:
        if len(archive.filelist) > limits.ARCHIVE_MEMBERS:
            raise limits.PastLimit(limits.ARCHIVE_MEMBERS, "archive members")
        for number, member in enumerate(archive.filelist):
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                continue  # Python unpacks the other methods with no bound on memory.
            with archive.open(member) as packed:
                head = packed.read(HEAD_BYTES)
                if not is_report(head) and not member.filename.endswith((".gz", ".tgz")):
                    continue
                if (room := room - member.file_size) < 0:
                    raise limits.PastLimit(limits.UNPACKED_BYTES, "after decompression")
                files.append(ReportFile(member.filename, download.with_name(str(number))))
                with files[-1].path.open("wb") as copy:
                    copy.write(head)
                    shutil.copyfileobj(packed, copy)
    return files
