"""Check the stored files for a rebuild, and set damaged ones aside so that their objects are read again."""

from dataclasses import dataclass, field
from functools import partial

import pyarrow.compute as pc

from flakypipe.core.text import counted
from flakypipe.errors import InputError
from flakypipe.pipeline.context import Context
from flakypipe.storage import Store
from flakypipe.tables.declaration import Table
from flakypipe.tables.store import (
    BATCHED_TABLES,
    BATCHES,
    INPUT_TABLES,
    LEDGER,
    READ_REJECTIONS,
    READ_RESULTS,
    SPARES,
    UNREAD_OBJECTS,
)
from flakypipe.warehouse import Draft, Snapshot
from flakypipe.warehouse.files import DamagedFile, check_file
from flakypipe.warehouse.release import DataFile


@dataclass
class Damage:
    files: list[str] = field(default_factory=list)
    # This counts, by read id, the rows that are lost unless the object is read again.
    rows: dict[int, int] = field(default_factory=dict)
    # If the index had to come from an earlier release, this is how many results the damaged release had.
    results: int = 0


def set_damage_aside(context: Context) -> Damage:
    draft, damage = context.draft, Damage()
    index = _intact_index(draft, damage)
    if index is None:
        damage.results, draft.release.masking = draft.count(READ_RESULTS), 0
        draft.release.tables = {}
        for release in context.warehouse.releases():
            earlier = Snapshot(draft.store, release).only(INPUT_TABLES)
            if (index := _intact_index(earlier, Damage())) is not None:
                draft.release.tables = earlier.release.tables
                break
    for table, files in (index or {}).items():
        draft.set_files(table, files)
    if not _is_intact(draft, UNREAD_OBJECTS, damage):
        draft.set_files(UNREAD_OBJECTS, [])

    files = [file for table in BATCHED_TABLES for file in draft.files(table)]
    checked = zip(files, context.map(partial(_is_damaged, draft.store), files), strict=True)
    if keys := [file.key for file, is_damaged in checked if is_damaged]:
        damage.files += keys
        _forget(draft, keys, damage)
    return damage


def account_for(damage: Damage, draft: Draft, accept_loss: bool) -> None:
    """Refuse to publish without damaged rows that were not read again from the source, unless the loss is accepted."""
    if not damage.files:
        return
    ledger = draft.read(LEDGER).to_pylist()
    gone = [row for row in ledger if row["read_id"] in damage.rows]
    lost = sum(damage.rows[row["read_id"]] for row in gone) + max(damage.results - draft.count(READ_RESULTS), 0)
    more = f" and {counted(len(damage.files) - 1, 'more file')}" if damage.files[1:] else ""
    named = f"{draft.store.uri_of(damage.files[0])}{more}"
    if lost and not accept_loss:
        raise InputError(
            f"{named} could not be read, and the source cannot give back {counted(lost, 'row')}. Nothing was "
            "published. Restore what is damaged or the source's objects, or go on without them: add --accept-loss."
        )
    for row in gone:
        row["rows_read"] -= damage.rows[row["read_id"]]
    if gone:
        draft.put(LEDGER, ledger)
    draft.note(
        f"{named} could not be read, " + (f"and {counted(lost, 'row')} lost." if lost else "and nothing was lost.")
    )


def _intact_index(snapshot: Snapshot, damage: Damage) -> dict[Table, list[DataFile]] | None:
    index = {}
    for table, spare in SPARES.items():
        whole = next(
            (each for each in (table, spare) if snapshot.has(each) and _is_intact(snapshot, each, damage)), None
        )
        if whole is None and snapshot.has(table):
            return None
        index[table] = snapshot.files(whole or table)
    return index


def _is_intact(snapshot: Snapshot, table: Table, damage: Damage) -> bool:
    damaged = [file.key for file in snapshot.files(table) if _is_damaged(snapshot.store, file)]
    damage.files += damaged
    return not damaged


def _is_damaged(store: Store, file: DataFile) -> bool:
    try:
        check_file(store, file)
    except DamagedFile:
        return True
    return False


def _forget(draft: Draft, keys: list[str], damage: Damage) -> None:
    batches, is_lost = draft.read(BATCHES), pc.field("file").isin(keys)
    draft.put(BATCHES, batches.filter(~is_lost))
    for table in BATCHED_TABLES:
        draft.set_files(table, [file for file in draft.files(table) if file.key not in keys])
    touched = set()
    for row in batches.filter(is_lost).to_pylist():
        touched.add(row["read_id"])
        if row["table"] != READ_REJECTIONS.name:
            damage.rows[row["read_id"]] = damage.rows.get(row["read_id"], 0) + row["rows"]
    # No reading has an empty digest, so each affected object is read again if it is still in the source.
    rows = [row | {"reading": ""} if row["read_id"] in touched else row for row in draft.read(LEDGER).to_pylist()]
    draft.put(LEDGER, rows)
