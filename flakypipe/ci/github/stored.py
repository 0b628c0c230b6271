"""What a source already holds of a repository's runs, whether imported or uploaded."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime

from flakypipe.ci.github.api import Run
from flakypipe.ci.upload.runs import IMPORTED_KEY
from flakypipe.ci.upload.sending import put_once
from flakypipe.errors import InputError
from flakypipe.readers.content import Content
from flakypipe.readers.uploads.envelope import open_upload
from flakypipe.readers.uploads.manifest import RunManifest
from flakypipe.storage import FolderStore, Store

_COMMITS_FOLDER = "git/github"


class Stored:
    def __init__(self, store: Store) -> None:
        is_new = isinstance(store, FolderStore) and not store.root.exists()
        self._store, self._entries = store, [] if is_new else list(store.entries("uploads"))
        self.artifact_ids = {int(name[1]) for entry in self._entries if (name := IMPORTED_KEY.fullmatch(entry.key))}
        self._uploads: defaultdict[str, list[RunManifest]] = defaultdict(list)

    def read_uploads(self, since: datetime) -> None:
        """All must be opened: a pull request's upload lies under its trial merge, which the API does not name."""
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
        """Hashes of the reports that `upload` sent for this attempt of the run.

        Two variants can write the same bytes, so an upload that is named after another artifact is not this one's.
        """

        def is_anothers(upload: RunManifest) -> bool:
            name = upload.variant.lower()
            return name not in run.job.lower() and any(name in other.lower() for other in other_artifacts)

        return {
            report.sha256
            for upload in (*self._uploads[run.run_id], *self._uploads[run.commit])
            if upload.attempt in (None, run.attempt) and not is_anothers(upload)
            for report in upload.reports
        }


def list_commits(store: Store, runs: Iterable[Run]) -> None:
    """Dated by their first run. Results would misdate a commit whose first attempt has lost its artifacts."""
    first = {run.head_sha: run for run in sorted(runs, key=lambda run: run.created_at, reverse=True)}
    rows = (
        {"commit": commit, "timestamp": run.created_at.isoformat(), "author": "", "title": run.title}
        for commit, run in sorted(first.items())
    )
    if lines := "".join(f"{json.dumps(row)}\n" for row in rows).encode():
        put_once(store, f"{_COMMITS_FOLDER}/{hashlib.sha256(lines).hexdigest()[:16]}.jsonl", lines)
