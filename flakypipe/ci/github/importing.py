"""Choose the artifacts that a source lacks, and store each as an upload."""

import hashlib
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

from flakypipe.ci.git import origin_digest
from flakypipe.ci.github.api import Artifact, BrokenDownload, GitHub, Gone, Repository, Run
from flakypipe.ci.github.naming import branch_of, is_own, variants_of
from flakypipe.ci.github.stored import Stored, list_commits
from flakypipe.ci.github.unpacking import reports_of
from flakypipe.ci.upload.runs import store_imported, with_reports
from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.readers.uploads.manifest import Lineage, RunManifest
from flakypipe.storage import Store

_PROGRESS_EVERY_S = 3
_MOST_FAILURES_IN_A_ROW = 5
# Between GitHub's clock and the store's.
_CLOCK_DRIFT = timedelta(days=1)


class Fate(StrEnum):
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
class Choice:
    names: Sequence[str]
    since: datetime | None
    most_bytes: int
    variant_pattern: re.Pattern[str] | None
    main_branch: str

    def wants(self, artifact: Artifact) -> bool:
        is_recent = not (self.since and artifact.created_at) or artifact.created_at >= self.since
        return is_recent and any(fnmatchcase(artifact.name.lower(), name.lower()) for name in self.names)


class Import:
    def __init__(
        self, github: GitHub, repository: Repository, store: Store, choice: Choice, tell: Callable[[str], None]
    ) -> None:
        self._github, self._repository, self._store, self._choice, self._tell = github, repository, store, choice, tell
        self._stored = Stored(store)
        self._starts: dict[tuple[int, int], datetime | None] = {}
        self._told_at = time.monotonic()
        self.fates: Counter[Fate] = Counter()

    def run(self) -> None:
        listed = self._listed()
        variants = variants_of(listed, self._choice.variant_pattern)
        on_main = self._runs_on_main([run for _, run in listed])
        main_commits = {run.head_sha for run in on_main}
        names = defaultdict(set)
        pending = []
        for artifact, run in listed:
            names[run.id].add(artifact.name)
            if fate := self._reason_to_leave(artifact, run, main_commits):
                self.fates[fate] += 1
            else:
                pending.append((artifact, run))
        if pending:
            self._tell(f"Fetching {counted(len(pending), 'artifact')}, oldest first, since those expire first.")
            self._stored.read_uploads(min(run.created_at for _, run in pending) - _CLOCK_DRIFT)
            new_commits = {run.head_sha for _, run in pending}
            list_commits(self._store, (run for run in on_main if run.head_sha in new_commits))
        failures = 0
        for done, (artifact, run) in enumerate(pending, 1):
            try:
                self.fates[self._fetch(artifact, run, variants[artifact.id], names[run.id] - {artifact.name})] += 1
                failures = 0
            except Gone:
                self.fates[Fate.EXPIRED] += 1
            except (BrokenDownload, InputError) as error:
                self._tell(f"Warning: {artifact.name} of run {run.id} is left out. {error}")
                self.fates[Fate.FAILED] += 1
                if (failures := failures + isinstance(error, BrokenDownload)) == _MOST_FAILURES_IN_A_ROW:
                    raise
            self._progress(f"{done:,} of {len(pending):,} fetched, up to {run.created_at:%Y-%m-%d}.")

    def _listed(self) -> list[tuple[Artifact, Run]]:
        artifacts: dict[int, Artifact] = {}  # A new artifact shifts the pages, so that one can come twice.
        for page in self._github.artifacts():
            artifacts |= {artifact.id: artifact for artifact in page}
            self._progress(f"{counted(len(artifacts), 'artifact')} listed.")
        run_ids = {}
        for artifact in artifacts.values():
            if artifact.expired:
                self.fates[Fate.EXPIRED] += 1
            elif not self._choice.wants(artifact):
                self.fates[Fate.UNWANTED] += 1
            elif artifact.workflow_run and artifact.workflow_run.id:
                run_ids[artifact.id] = artifact.workflow_run.id
            else:
                self.fates[Fate.UNCLEAR] += 1
        runs = self._github.runs(set(run_ids.values()))
        listed = [(artifacts[each], runs[run_id]) for each, run_id in run_ids.items() if run_id in runs]
        self.fates[Fate.EXPIRED] += len(run_ids) - len(listed)
        return sorted(listed, key=lambda pair: (pair[1].created_at, pair[0].id))

    def _runs_on_main(self, runs: list[Run]) -> list[Run]:
        own, main = [run for run in runs if is_own(run, self._repository)], self._choice.main_branch
        if own and all(run.head_branch != main for run in own) and self._repository.default_branch not in ("", main):
            main = self._repository.default_branch
            self._tell(f'The commits of the default branch count as history. For uploads, set main_branch = "{main}".')
        return [run for run in own if run.head_branch == main]

    def _reason_to_leave(self, artifact: Artifact, run: Run, main_commits: set[str]) -> Fate | None:
        if artifact.id in self._stored.artifact_ids:
            return Fate.KNOWN
        if run.status not in (None, "completed"):
            return Fate.UNFINISHED  # Its own upload may be yet to come.
        # A pull request tests a trial merge, which must not count for a commit of main that it happens to name.
        is_posing = run.head_sha in main_commits and not is_own(run, self._repository)
        if is_posing or branch_of(run, self._repository, self._choice.main_branch) is None:
            return Fate.UNCLEAR
        return Fate.TOO_LARGE if artifact.size_in_bytes > self._choice.most_bytes else None

    def _fetch(self, artifact: Artifact, run: Run, variant: str, other_artifacts: set[str]) -> Fate:
        with tempfile.TemporaryDirectory() as folder:
            download = Path(folder, "artifact")
            self._github.download(artifact, download, self._choice.most_bytes)
            reports = reports_of(download, artifact.name)
            attempt, started_at = self._attempt_of(artifact, run) if reports else (None, None)
            manifest = RunManifest(
                uploaded_at=datetime.now(UTC),
                commit=run.head_sha,
                time=started_at,
                branch=branch_of(run, self._repository, self._choice.main_branch) or "",
                run_id=str(run.id),
                job=artifact.name,
                attempt=attempt,
                variant=variant,
                lineage=Lineage(origin=origin_digest(self._repository.full_name)),
            )
            uploaded = self._stored.uploaded(manifest, other_artifacts)
            is_sent_whole = uploaded and _digest(download) in uploaded
            new = [] if is_sent_whole else [file for file in reports if _digest(file.path) not in uploaded]
            store_imported(self._store, artifact.id, with_reports(manifest, new), new)
        return Fate.IMPORTED if new else Fate.UPLOADED if reports else Fate.NO_REPORT

    def _attempt_of(self, artifact: Artifact, run: Run) -> tuple[int, datetime]:
        """And its start. An artifact does not name its attempt: it is of the last that began before it was made."""
        self._starts[run.id, run.run_attempt] = run.run_started_at
        for number in range(run.run_attempt, 1, -1):
            if (run.id, number) not in self._starts:
                self._starts[run.id, number] = None
                with suppress(Gone):
                    self._starts[run.id, number] = self._github.attempt(run.id, number).run_started_at
            if (start := self._starts[run.id, number]) and start <= (artifact.created_at or start):
                return number, start
        return 1, self._starts.get((run.id, 1)) or run.created_at

    def _progress(self, text: str) -> None:
        if time.monotonic() - self._told_at >= _PROGRESS_EVERY_S:
            self._told_at = time.monotonic()
            self._tell(text)


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
