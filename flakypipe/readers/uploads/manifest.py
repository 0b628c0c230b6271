"""Define an upload's stored form. Stored uploads outlive versions: add optional fields; never change or remove one."""

import hashlib
import re
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from flakypipe.core.outcomes import Outcome
from flakypipe.core.run import RunMetadata

# Raise the version only for a change that an older reader would misread.
FORMAT_VERSION = 1
# A git upload's key holds its last commit's position, time and id, and says whether any commit is missing.
GIT_KEY = re.compile(r".*/(\d+)-(\d+)-([0-9a-f]+)-(complete|partial)\.tar\.gz")
# A shallow clone cannot count from the root. Where a commit is listed twice the lower position holds, so its
# positions start high, and give way to the true ones when a whole clone is uploaded.
FIRST_SHALLOW_POSITION = 10**9


class Lineage(BaseModel):
    """A lineage identifies the repository that an upload came from."""

    # The root is the repository's first commit. It is empty for a shallow clone.
    root: str = ""
    # The origin is a hash of the remote's path. It is empty if there is no remote.
    origin: str = ""
    # This field is the parent of the upload's oldest commit. It is empty if that commit is a root.
    parent: str = ""


class StoredReport(BaseModel):
    name: str
    sha256: str


class MissingReport(BaseModel):
    """A missing report is the one result that stands for a job that left no report."""

    test_id: str
    outcome: Outcome
    message: str


class RunManifest(BaseModel):
    """A run manifest describes a CI job's upload. The files in `reports` follow it in order, then `dependencies`."""

    format_version: int = FORMAT_VERSION
    kind: Literal["run"] = "run"
    uploaded_at: AwareDatetime
    commit: str = Field(min_length=1)
    time: AwareDatetime | None = None
    branch: str = ""
    run_id: str = ""
    job: str = ""
    # The job id tells apart the retries of a job in CI systems that do not count them.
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
    # The tested tree differed from its commit at these paths. If there are any, `commit` ends in -dirty-HASH.
    uncommitted_paths: list[str] = []

    @property
    def run(self) -> RunMetadata:
        stated = self.model_dump(include={"commit", "branch", "run_id", "job", "shard", "attempt", "variant"})
        stated["committed_at"] = self.committed_at
        time = self.time or self.uploaded_at
        return RunMetadata(time=time, is_time_given=self.time is not None, base_commit=self.base_commit, **stated)

    @property
    def fingerprint(self) -> str:
        """Return a hash that is equal if the upload is repeated later, from another folder, or after the base moved."""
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
    """A git manifest describes an upload of commits. The member after it has one StoredCommit per line."""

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
