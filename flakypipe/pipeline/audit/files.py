"""Check the files that a night wrote, in tasks. The files that it kept were checked when they were written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from flakypipe.history.arrays import Array
from flakypipe.pipeline.audit.results import CheckResult
from flakypipe.pipeline.audit.structure import key_digests, key_suite, misshapen_suite, structure_suite
from flakypipe.pipeline.audit.validation import CheckSuite, validate
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.engines import is_submitted
from flakypipe.storage import Store
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.declaration import Table
from flakypipe.warehouse.files import read_batches, stored_schema
from flakypipe.warehouse.release import DataFile

# Fewer rows than this are checked in less time than a task takes to import Great Expectations.
_ROWS_PER_TASK = 750_000

_FilesByTable = dict[str, list[DataFile]]


@dataclass(frozen=True)
class _Checked:
    findings: list[CheckResult]
    # Each table's array has a hash of each row's key.
    keys: dict[str, Array]


def check_new_files(context: Context) -> list[CheckResult]:
    base = context.base
    known = {file for table in PUBLISHED.values() for file in base.files(table) if base.release.is_audited}
    new = [
        (name, file) for name, table in PUBLISHED.items() for file in context.draft.files(table) if file not in known
    ]
    has_cluster = is_submitted() and context.engine().is_cluster
    tasks, check = _split(new, fewest=2 if has_cluster else 1), partial(_check, context.draft.store)
    checked = context.map(check, tasks) if tasks[1:] else list(map(check, tasks))
    keys: dict[str, list[Array]] = defaultdict(list)
    for name, digests in (item for each in checked for item in each.keys.items()):
        keys[name].append(digests)
    of_keys = validate(key_suite(PUBLISHED[name], np.concatenate(digests)) for name, digests in keys.items())
    return [*_added_up(finding for each in checked for finding in each.findings), *of_keys]


def _split(files: list[tuple[str, DataFile]], fewest: int) -> list[_FilesByTable]:
    """Split the files among tasks in order, since each table costs a task some time however few its rows."""
    total = sum(file.rows for _, file in files)
    count, so_far = max(total // _ROWS_PER_TASK, fewest), 0
    tasks: dict[int, _FilesByTable] = defaultdict(lambda: defaultdict(list))
    for name, file in files:
        tasks[(so_far + file.rows // 2) * count // total][name].append(file)
        so_far += file.rows
    return [dict(task) for task in tasks.values()]


def _check(store: Store, task: _FilesByTable) -> _Checked:
    keys = {}

    def suites_of(table: Table, files: list[DataFile]) -> Iterator[CheckSuite]:
        if misshapen := misshapen_suite(table, (stored_schema(store, file.key) for file in files)):
            yield misshapen
            return
        names = store.prefetching(file.key for file in files)
        rows = pa.Table.from_batches(batch for name in names for batch in read_batches(store, name, table.schema))
        if table.key:
            keys[table.name] = key_digests(table, rows)
        yield structure_suite(table, rows)

    return _Checked(
        validate(suite for name, files in task.items() for suite in suites_of(PUBLISHED[name], files)), keys
    )


def _added_up(findings: Iterable[CheckResult]) -> list[CheckResult]:
    sums: dict[tuple[str, str], CheckResult] = {}
    for finding in findings:
        if earlier := sums.get((finding.suite, finding.check)):
            counts = {
                "rows": earlier.rows + finding.rows,
                "unexpected_rows": (earlier.unexpected_rows or 0) + (finding.unexpected_rows or 0),
            }
            finding = (finding if earlier.success else earlier).model_copy(update=counts)
        sums[finding.suite, finding.check] = finding
    return list(sums.values())
