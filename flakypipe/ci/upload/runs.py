"""Store and read the uploads of CI jobs. Each is one object under uploads/COMMIT/."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from flakypipe.ci.systems import DETACHED
from flakypipe.ci.upload.sending import pack, put_once, sha256_of
from flakypipe.config.key_pattern import USUAL_MAIN_BRANCHES
from flakypipe.core.outcomes import Outcome
from flakypipe.core.run import RunMetadata
from flakypipe.errors import InputError, StorageError
from flakypipe.readers.content import Content
from flakypipe.readers.reports import Report
from flakypipe.readers.reports.files import ReportFile
from flakypipe.readers.uploads.envelope import open_upload, reports_in
from flakypipe.readers.uploads.manifest import MissingReport, RunManifest, StoredReport
from flakypipe.storage import Store

# An imported artifact's key has its id, then a hash by which `upload` can tell that it holds the same reports.
IMPORTED_KEY = re.compile(r".*/github-(\d+)-([0-9a-f]+)\.tar\.gz")


@dataclass(frozen=True)
class Upload:
    key: str
    run: RunMetadata
    reports: list[Report]


def with_reports(manifest: RunManifest, files: Sequence[ReportFile]) -> RunManifest:
    return manifest.model_copy(update={"reports": list(map(_stored, files))})


def _stored(file: ReportFile) -> StoredReport:
    return StoredReport(name=file.name, sha256=sha256_of(file.path))


def with_no_report(manifest: RunManifest, outcome: Outcome) -> RunManifest:
    shard = f" in shard {manifest.shard}" if manifest.shard else ""
    missing = MissingReport(
        test_id=f"(job) {manifest.job}".strip(), outcome=outcome, message=f"The job left no test report{shard}."
    )
    return manifest.model_copy(update={"missing_report": missing})


def as_its_own_job(manifest: RunManifest) -> RunManifest:
    """Append the upload's fingerprint to the job's name.

    Two uploads under one name may be two platforms. As one job, a breakage on either would look like a flake.
    """
    return manifest.model_copy(update={"job": f"{manifest.job}#{manifest.fingerprint[:8]}"})


def store_run(store: Store, manifest: RunManifest, files: Sequence[ReportFile]) -> bool:
    """Store a job's reports, and return False if the same upload is already there."""
    key = f"{_folder(manifest.commit)}/{manifest.fingerprint[:32]}.tar.gz"
    return not _is_imported(store, manifest) and put_once(store, key, _packed(manifest, files))


def store_dependencies(store: Store, manifest: RunManifest, files: Sequence[ReportFile]) -> bool:
    """Store dependency tables in a folder apart from the commit's reports, which the gate fetches."""
    manifest = manifest.model_copy(update={"dependencies": list(map(_stored, files))})
    key = f"{_folder(manifest.commit)}.dependencies/{manifest.fingerprint[:32]}.tar.gz"
    return put_once(store, key, pack(manifest, [(f"dependencies/{file.name}", file.path) for file in files]))


def store_imported(store: Store, artifact_id: int, manifest: RunManifest, files: Sequence[ReportFile]) -> None:
    """Store an artifact's reports. With none, store an empty object: the night skips it, and no import refetches it."""
    key = f"{_folder(manifest.commit)}/github-{artifact_id}-{_reports_hash(manifest)}.tar.gz"
    put_once(store, key, _packed(manifest, files) if files else b"")


def _is_imported(store: Store, manifest: RunManifest) -> bool:
    with suppress(StorageError):
        entries = store.entries(_folder(manifest.commit)) if manifest.run_id.isdecimal() else ()
        names = (IMPORTED_KEY.fullmatch(entry.key) for entry in entries if entry.size)
        return any(name and name[2] == _reports_hash(manifest) for name in names)
    return False


def _reports_hash(manifest: RunManifest) -> str:
    facts = [manifest.run_id, str(manifest.attempt or 1), *sorted(report.sha256 for report in manifest.reports)]
    return hashlib.sha256(" ".join(facts).encode()).hexdigest()[:16]


def _packed(manifest: RunManifest, files: Sequence[ReportFile]) -> bytes:
    return pack(manifest, [(f"reports/{file.name}", file.path) for file in files])


def uploads_of(store: Store, commit: str, main_branch: str = "main") -> list[Upload]:
    """Return the main line's uploads for a commit, oldest first. An unreadable upload is left to the nightly run."""
    uploads = {}
    for entry in store.entries(_folder(commit)):
        try:
            with store.local_copy(entry.key) as file, open_upload(Content.of(file)) as (manifest, members):
                if isinstance(manifest, RunManifest) and manifest.commit == commit and _is_main(manifest, main_branch):
                    uploads[manifest.fingerprint] = Upload(entry.key, manifest.run, list(reports_in(manifest, members)))
        except InputError:
            continue
    return sorted(uploads.values(), key=lambda upload: (upload.run.time, upload.key))


def _is_main(manifest: RunManifest, main_branch: str) -> bool:
    """Say whether the upload is from the main line or its merge queue, which runs a commit as main would.

    Another branch may run the same commit with other settings or secrets.
    """
    is_queued = manifest.branch.startswith(f"gh-readonly-queue/{main_branch}/")
    return is_queued or manifest.branch in ("", DETACHED, main_branch, *USUAL_MAIN_BRANCHES)


def _folder(commit: str) -> str:
    return f"uploads/{quote(commit, safe='').replace('.', '%2E')}"
