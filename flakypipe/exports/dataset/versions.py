"""Keep a folder of versions. Each is written once, and the card and manifest at the top describe the newest."""

import re
import secrets
from datetime import UTC, date, datetime
from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from flakypipe.errors import ConfigError
from flakypipe.exports.dataset.export import Export
from flakypipe.exports.dataset.hiding import Linkage
from flakypipe.pipeline.audit.results import CheckResult, CheckResults
from flakypipe.storage import Store
from flakypipe.tables.dataset import RARE, SPLITS, TASKS, Profile

MANIFEST, CARD, VALIDATION = "dataset.json", "README.md", "validation.json"
_VERSION = re.compile(r"v\d{8}T\d{6}-[0-9a-f]{6}")
_FILES = (*(f"{task.name}/{split}.parquet" for task in TASKS for split in SPLITS), VALIDATION, CARD, MANIFEST)


class Manifest(BaseModel):
    format_version: int = 1
    version: str
    profile: Profile
    release_id: str
    as_of: date
    # The row counts are keyed by task, and then by split.
    rows: dict[str, dict[str, int]]
    notices: list[str]
    linkage: Linkage | None = None


def check_folder(out: Store, profile: Profile) -> None:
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


def write_version(out: Store, export: Export, findings: list[CheckResult]) -> Manifest:
    version = f"v{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
    for task, splits in export.tables.items():
        for split, rows in splits.items():
            with out.writing(f"{version}/{task}/{split}.parquet") as file:
                pq.write_table(rows, file, compression="zstd")
    out.write(f"{version}/{VALIDATION}", CheckResults.dump_json(findings, indent=1))
    manifest = Manifest(
        version=version,
        profile=export.profile,
        release_id=export.release.release_id,
        as_of=export.release.as_of,
        rows={task: {split: len(rows) for split, rows in splits.items()} for task, splits in export.tables.items()},
        notices=export.notices,
        linkage=export.linkage,
    )
    for prefix, to_files in ((f"{version}/", ""), ("", f"{version}/")):
        out.write(prefix + MANIFEST, manifest.model_dump_json(indent=1).encode())
        out.write(prefix + CARD, _render_card(export, version, to_files).encode())
    return manifest


def delete_old_versions(out: Store, newest: str, keep: int) -> list[str]:
    """Delete all but the newest `keep` versions, and return the deleted names. Only files that we wrote are deleted."""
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


def _render_card(export: Export, version: str, folder: str) -> str:
    """Render the data set's card. `folder` is the path from the card to the version's files."""
    loader = jinja2.PackageLoader("flakypipe.exports.dataset", ".")
    environment = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.get_template("card.md.jinja")
    counts = {
        task: {split: _counts(export, rows) for split, rows in splits.items()} for task, splits in export.tables.items()
    }
    return template.render(export=export, version=version, folder=folder, tasks=TASKS, counts=counts, rare=RARE)


def _counts(export: Export, rows: pa.Table) -> dict[str, Any]:
    weights = rows["weight"].to_numpy() if "weight" in rows.column_names else [1] * len(rows)
    positives = pc.sum(rows["label"], min_count=0).as_py()
    times = export.commits.loc[rows["commit"].unique().to_pylist(), "committed_at"]
    # The exact day of a first or last commit would identify that commit.
    form = "%Y-%m" if export.profile == "shareable" else "%Y-%m-%d"
    return {
        "rows": len(rows),
        "positives": positives,
        "positive_share": positives / max(sum(weights), 1),
        "confirmed": pc.sum(pc.equal(rows["label_source"], "reruns"), min_count=0).as_py(),
        "span": f"{times.min():{form}} to {times.max():{form}}" if len(times) else "",
    }
