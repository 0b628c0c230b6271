"""Build one export in memory: the examples, in the form that the profile allows."""

import hmac
import secrets
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from flakypipe.config import Settings
from flakypipe.exports.dataset.examples import build_examples
from flakypipe.exports.dataset.hiding import Linkage, band, hide_authors, linkage_of
from flakypipe.tables.dataset import SPLITS, TASKS, Field, Profile, Task
from flakypipe.tables.declaration import TEXT
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.release import Release


@dataclass(frozen=True)
class Export:
    profile: Profile
    release: Release
    # `tables` is keyed by task, and then by split.
    tables: dict[str, dict[str, pa.Table]]
    gap: timedelta
    min_authors: int
    has_groups: bool
    linkage: Linkage | None
    notices: list[str]
    # The last two fields are never written: they serve only to check the tables.
    # `commits` has `committed_at`, `person` and `is_by_bot` for each exported id.
    commits: pd.DataFrame
    # `extension_authors` counts the authors who have used each extension.
    extension_authors: "pd.Series[int]"


def build_export(snapshot: Snapshot, settings: Settings) -> Export:
    profile = settings.dataset_profile
    # The key is never stored, so nobody can match one export's pseudonyms with another's, or with real ids.
    key = secrets.token_bytes(32)
    examples = build_examples(snapshot, settings, np.random.default_rng(0 if profile == "internal" else None))
    history = examples.commits
    if profile == "internal":
        extensions = history["extension_set"].dropna().map(lambda each: ",".join(sorted(each)))
        history = history.assign(author=None, person=None, is_by_bot=False, extensions=extensions)
        commits, has_groups, notices = history.dropna(subset="split"), False, []
        ids = commits["commit"]
    else:
        authors = snapshot.read(AUTHORS).to_pandas().set_index("commit")
        history = history.join(authors[~authors["author"].isin(settings.erased_authors)], "commit")
        hidden = hide_authors(history.astype({"author": object}), settings)
        commits, has_groups, notices = hidden.commits, hidden.has_groups, hidden.notices
        ids = _pseudonyms(commits["commit"], "commit", key)

    tables = {}
    for task in TASKS:
        rows = examples.rows[task.name]
        rows = rows.join(commits[commits.columns.difference(rows.columns)], "at", how="inner")
        tables[task.name] = {split: _table(task, profile, rows[rows["split"] == split], key) for split in SPLITS}
    return Export(
        profile,
        snapshot.release,
        tables,
        examples.gap,
        settings.dataset_min_authors,
        has_groups,
        linkage_of(commits) if profile == "shareable" else None,
        notices,
        commits[["committed_at", "person", "is_by_bot"]].set_index(ids),
        history.explode("extension_set").groupby("extension_set")["author"].nunique(),
    )


def _table(task: Task, profile: Profile, rows: pd.DataFrame, key: bytes) -> pa.Table:
    """Build a task's table. Shareable rows are sorted by pseudonym, since time order would identify the commits."""
    fields = task.fields(profile)
    values = (_shared(field, rows[field.name], key) if profile == "shareable" else rows[field.name] for field in fields)
    columns = [_array(field, each) for field, each in zip(fields, values, strict=True)]
    order = ("commit", *task.key) if profile == "shareable" else ("committed_at", "commit", *task.key)
    return pa.table(columns, task.table(profile).schema).sort_by([(name, "ascending") for name in order])


def _array(field: Field, values: pd.Series) -> pa.Array:
    # A column of nothing but nulls has no type that Arrow can convert from.
    if values.isna().all():
        return pa.nulls(len(values), field.type)
    return pa.array(values, field.type if field.type == TEXT else None, from_pandas=True).cast(field.type)


def _shared(field: Field, values: pd.Series, key: bytes) -> pd.Series:
    if field.shared_as == "pseudonym":
        return _pseudonyms(values, field.name, key)
    return band(values) if field.shared_as == "band" else values


def _pseudonyms(values: pd.Series, kind: str, key: bytes) -> pd.Series:
    distinct = values.dropna().unique()
    return values.map(
        {each: "x" + hmac.digest(key, f"{kind} {each}".encode(), "sha256").hex()[:20] for each in distinct}
    )
