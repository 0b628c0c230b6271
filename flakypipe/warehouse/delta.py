"""Delta logs that mirror the release for outside tools.

They are written after the release is swapped in, never before: a Delta version committed by a run that then died would
show readers rows that were never published. Each run brings every log in line, which also repairs one left behind.
"""

import json
import time

from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, create_table_with_add_actions

from flakypipe.errors import StorageError
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.snapshot import Snapshot


def mirror(snapshot: Snapshot) -> None:
    for table in filter(snapshot.has, PUBLISHED.values()):
        try:
            _mirror(snapshot, table)
        except (DeltaError, OSError) as error:
            raise StorageError(
                f"The release is published, but the Delta log of {table.name} is behind until the next run: {error}"
            ) from error


def _mirror(snapshot: Snapshot, table: Table) -> None:
    uri, options = snapshot.store.uri_of(table.folder), snapshot.store.delta_options()
    schema = Schema.from_arrow(table.schema)
    commit = CommitProperties(custom_metadata={"flakypipe_release": snapshot.release.release_id})
    now = int(time.time() * 1000)
    wanted = [
        AddAction(
            file.key.removeprefix(f"{table.folder}/"), file.size, {}, now, True, json.dumps({"numRecords": file.rows})
        )
        for file in snapshot.files(table)
    ]
    try:
        log = DeltaTable(uri, storage_options=options)
    except TableNotFoundError:
        create_table_with_add_actions(
            uri,
            schema,
            wanted,
            description=f"One row per {table.grain}.",
            storage_options=options,
            commit_properties=commit,
        )
        return
    present = set(log.get_add_actions().column("path").to_pylist())
    added: list[AddAction | RemoveAction] = [action for action in wanted if action.path not in present]
    removed = [RemoveAction(path, True, now) for path in present.difference(action.path for action in wanted)]
    if log.schema() != schema:
        # Only an overwrite adopts new columns. Files with new columns are new, so no path is both added and removed.
        log.create_write_transaction(added, "overwrite", schema, commit_properties=commit)
    elif added or removed:
        log.create_write_transaction([*added, *removed], "append", schema, commit_properties=commit)
