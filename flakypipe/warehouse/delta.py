"""Write Delta logs that mirror the release for outside tools.

The logs are written only after the release is published: a Delta version committed by a run that then died would
show readers rows that were never published. Each run updates every log, which repairs an outdated log and
replaces a damaged one. A log that someone else wrote is left alone.
"""

import json
import logging
import re
import tempfile
import time

from deltalake import DeltaTable, Schema
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, create_table_with_add_actions

from flakypipe.errors import StorageError
from flakypipe.storage import FolderStore, Store
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.snapshot import Snapshot

log = logging.getLogger("flakypipe")

# Every commit that we make to a log carries this field.
_RELEASE_FIELD = "flakypipe_release"
_ANY_COMMIT = re.compile(rb'"(commitInfo|metaData|add)"')


def mirror(snapshot: Snapshot) -> None:
    behind = {}
    for table in PUBLISHED.values():
        try:
            _mirror(snapshot, table)
        except Exception as error:
            behind[table.name] = error
            if len(behind) > 1:  # The store itself is at fault, and each further try would wait for it.
                break
    for name, cause in behind.items():
        raise StorageError(
            f"The release is published, but the Delta log of {name} is behind until the next run: {cause}"
        ) from cause


def _mirror(snapshot: Snapshot, table: Table) -> None:
    store = snapshot.store
    keys = [entry.key for entry in store.entries(f"{table.folder}/_delta_log") if not entry.problem]
    if not keys and not snapshot.has(table):
        return
    uri, options = store.uri_of(table.folder), store.delta_options()
    if _is_foreign(store, keys):
        log.warning("%s holds someone else's Delta table, so %s is not mirrored. Move one of the two.", uri, table.name)
        return
    try:
        _align(snapshot, table, uri, options)
    except Exception:  # The library has no one class for a log that it cannot read.
        if not _is_damaged(snapshot, table, keys):
            raise
        log.warning("The Delta log of %s was damaged, and starts afresh.", table.name)
        for key in sorted(keys, reverse=True):
            store.delete(key)
        _align(snapshot, table, uri, options)


def _is_foreign(store: Store, log_keys: list[str]) -> bool:
    """Say whether the log has commits and flakypipe made none of them. The newest commit nearly always decides."""
    has_commits = False
    for key in sorted((key for key in log_keys if key.endswith(".json")), reverse=True):
        commit = store.read(key) or b""
        if _RELEASE_FIELD.encode() in commit:
            return False
        has_commits |= bool(_ANY_COMMIT.search(commit))
    return has_commits


def _is_damaged(snapshot: Snapshot, table: Table, keys: list[str]) -> bool:
    """Say whether a local copy of the log fails to update too, which rules out a fault in the connection."""
    with tempfile.TemporaryDirectory() as folder:
        copy = FolderStore(folder)
        for key in keys:
            copy.write(key, snapshot.store.read(key) or b"")
        try:
            _align(snapshot, table, copy.uri_of(table.folder), {})
        except Exception:
            return True
    return False


def _align(snapshot: Snapshot, table: Table, uri: str, options: dict[str, str]) -> None:
    schema = Schema.from_arrow(table.schema)
    commit = CommitProperties(custom_metadata={_RELEASE_FIELD: snapshot.release.release_id})
    now = int(time.time() * 1000)
    wanted = [
        AddAction(
            file.key.removeprefix(f"{table.folder}/"), file.size, {}, now, True, json.dumps({"numRecords": file.rows})
        )
        for file in snapshot.files(table)
    ]
    try:
        delta = DeltaTable(uri, storage_options=options)
    except TableNotFoundError:
        if not snapshot.has(table):
            return
        create_table_with_add_actions(
            uri,
            schema,
            wanted,
            description=f"One row per {table.grain}.",
            storage_options=options,
            commit_properties=commit,
        )
        return
    known = delta.schema().fields
    if known != schema.fields[: len(known)]:
        # Only an overwrite changes a column. It drops every file, and no commit may both drop and add one.
        delta.create_write_transaction([], "overwrite", schema, commit_properties=commit)
        delta = DeltaTable(uri, storage_options=options)
    elif new_columns := schema.fields[len(known) :]:
        delta.alter.add_columns(new_columns, commit_properties=commit)
    present = set(delta.get_add_actions().column("path").to_pylist())
    added: list[AddAction | RemoveAction] = [action for action in wanted if action.path not in present]
    removed = [RemoveAction(path, True, now) for path in present.difference(action.path for action in wanted)]
    if added or removed:
        delta.create_write_transaction([*added, *removed], "append", schema, commit_properties=commit)
