"""A folder of versions. Each is written once; the card and manifest at the top describe the newest."""

import re
import secrets
from datetime import UTC, date, datetime

import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from flakypipe.dataset.card import render_card
from flakypipe.dataset.export import Export
from flakypipe.errors import ConfigError
from flakypipe.model.findings import Finding, Findings
from flakypipe.storage import Store
from flakypipe.tables.dataset import SPLITS, TASKS, Profile

MANIFEST, CARD, VALIDATION = "dataset.json", "README.md", "validation.json"
_VERSION = re.compile(r"v\d{8}T\d{6}-[0-9a-f]{6}")
_FILES = (*(f"{task.name}/{split}.parquet" for task in TASKS for split in SPLITS), VALIDATION, CARD, MANIFEST)


class Manifest(BaseModel):
    format_version: int = 1
    version: str
    profile: Profile
    release_id: str
    as_of: date
    # By task, then by split.
    rows: dict[str, dict[str, int]]
    notices: list[str]


def claim(out: Store, profile: Profile) -> None:
    """Refuse a folder in which we would overwrite someone's file, or put real ids beside what is to be shared."""
    data = out.read(MANIFEST)
    if data is None and out.read(CARD) is None:
        return
    try:
        earlier = Manifest.model_validate_json(data or b"")
    except ValidationError:
        raise ConfigError(f"{out.uri} has a {MANIFEST if data else CARD} of its own. Choose another folder.") from None
    if earlier.profile != profile:
        raise ConfigError(f"{out.uri} holds {earlier.profile} data sets. Give the {profile} profile its own folder.")


def write_version(out: Store, export: Export, findings: list[Finding]) -> Manifest:
    version = f"v{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
    for task, splits in export.tables.items():
        for split, rows in splits.items():
            with out.writing(f"{version}/{task}/{split}.parquet") as file:
                pq.write_table(rows, file, compression="zstd")
    out.write(f"{version}/{VALIDATION}", Findings.dump_json(findings, indent=1))
    manifest = Manifest(
        version=version,
        profile=export.profile,
        release_id=export.release.release_id,
        as_of=export.release.as_of,
        rows={task: {split: len(rows) for split, rows in splits.items()} for task, splits in export.tables.items()},
        notices=export.notices,
    )
    for place, to_files in ((f"{version}/", ""), ("", f"{version}/")):
        out.write(place + MANIFEST, manifest.model_dump_json(indent=1).encode())
        out.write(place + CARD, render_card(export, version, to_files).encode())
    return manifest


def delete_old_versions(out: Store, newest: str, keep: int) -> list[str]:
    """Only the files that we wrote in them."""
    written_at = {
        version: entry.modified_at
        for entry in out.own_entries()
        for version, _, name in [entry.key.partition("/")]
        if name == MANIFEST and _VERSION.fullmatch(version) and version != newest
    }
    old = sorted(written_at, key=lambda version: (written_at[version], version), reverse=True)[keep - 1 :]
    for version in old:
        for name in _FILES:
            out.delete(f"{version}/{name}")
    return old
