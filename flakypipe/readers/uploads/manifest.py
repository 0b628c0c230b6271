"""The stored form of an upload. Buckets outlive releases: add optional fields, and never change or remove one."""

import hashlib
import re
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from flakypipe.core.outcomes import Outcome
from flakypipe.core.run import RunMetadata

# Raised only for a change that an older reader would misread.
FORMAT_VERSION = 1
# The key of an upload of commits: the position, time and id of its last one, and whether none is missing.
GIT_KEY = re.compile(r".*/(\d+)-(\d+)-([0-9a-f]+)-(complete|partial)\.tar\.gz")
# A shallow clone cannot count from the root. Where a commit is listed twice the lower position holds, so its
# positions start high, and give way to the true ones when a whole clone is uploaded.
FIRST_SHALLOW_POSITION = 10**9


class Lineage(BaseModel):
    """What tells the repository of an upload from another."""

    # Its first commit; empty for a shallow clone.
    root: str = ""
    # A hash of the remote's path; empty if there is no remote.
    origin: str = ""
    # Of the upload's oldest commit; empty for a root.
    parent: str = ""


class StoredReport(BaseModel):
    name: str
    sha256: str


class MissingReport(BaseModel):
    """The one result that stands for a job that left no report."""

    test_id: str
    outcome: Outcome
    message: str


class RunManifest(BaseModel):
    """The members after it are the files in `reports`, then those in `dependencies`, in order."""

    format_version: int = FORMAT_VERSION
    kind: Literal["run"] = "run"
    uploaded_at: AwareDatetime
    commit: str = Field(min_length=1)
    time: AwareDatetime | None = None
    branch: str = ""
    run_id: str = ""
    job: str = ""
    # Tells apart the retries of a job in CI systems that do not count them.
    job_id: str = ""
    shard: str = ""
    attempt: int | None = Field(None, ge=0, lt=2**31)
    variant: str = ""
    base_commit: str = ""
    changed_paths: list[str] = []
    reports: list[StoredReport] = []
    missing_report: MissingReport | None = None
    committed_at: AwareDatetime | None = None
    lineage: Lineage | None = None
    dependencies: list[StoredReport] = []
    # Where the tree that was tested differed from its commit. If there are any, `commit` ends in -dirty-HASH.
    uncommitted_paths: list[str] = []

    @property
    def run(self) -> RunMetadata:
        stated = self.model_dump(include={"commit", "branch", "run_id", "job", "shard", "attempt", "variant"})
        stated["committed_at"] = self.committed_at
        time = self.time or self.uploaded_at
        return RunMetadata(time=time, is_time_given=self.time is not None, base_commit=self.base_commit, **stated)

    @property
    def fingerprint(self) -> str:
        """The same for a repeat: later, from another folder, or after the base branch has moved."""
        incidental = {
            "uploaded_at",
            "reports",
            "base_commit",
            "changed_paths",
            "lineage",
            "committed_at",
            "dependencies",
            "uncommitted_paths",
        }
        stated = self.model_dump_json(exclude=incidental, exclude_defaults=True)
        contents = sorted(report.sha256 for report in (*self.reports, *self.dependencies))
        return hashlib.sha256(" ".join([stated, *contents]).encode()).hexdigest()


class GitManifest(BaseModel):
    """The member after it has one StoredCommit a line."""

    format_version: int = FORMAT_VERSION
    kind: Literal["git"] = "git"
    key_id: str | None = None
    uploaded_at: AwareDatetime | None = None
    lineage: Lineage | None = None


class StoredCommit(BaseModel):
    commit: str = Field(min_length=1)
    timestamp: AwareDatetime
    position: int = Field(ge=0, lt=2**63)
    author: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    paths: list[str] = []
    title: str = ""
    is_by_bot: bool | None = None
