"""Read objects as the ingest stage does."""

import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from flakypipe.config import Settings
from flakypipe.readers.chunks import Rejection, Rows, SourceObject, Tally
from flakypipe.readers.objects import read_object
from flakypipe.storage import open_store

MODIFIED_AT = datetime(2026, 3, 5, 12, tzinfo=UTC)


@dataclass
class Read:
    chunks: list

    def rows(self, table="results"):
        batches = [chunk for chunk in self.chunks if isinstance(chunk, Rows) and chunk.table.name == table]
        return [row for batch in batches for row in batch.rows.to_pylist()]

    def column(self, name, table="results"):
        return [row[name] for row in self.rows(table)]

    @property
    def rejections(self):
        return [chunk for chunk in self.chunks if isinstance(chunk, Rejection)]

    @property
    def fingerprint(self):
        return self.chunks[-1].fingerprint


def read(content, key="data", modified_at=MODIFIED_AT, **settings):
    """Also checks what holds for every object: the schema, and that no row goes unaccounted for."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "object")
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        found = Read(list(read_object(SourceObject(key, modified_at, file), Settings(**settings))))
    batches = [chunk for chunk in found.chunks if isinstance(chunk, Rows)]
    for batch in batches:
        batch.rows.validate(full=True)
        assert batch.rows.schema == batch.table.schema
        assert not any(batch.rows[column.name].null_count for column in batch.table.columns if not column.is_optional)
    kept, lost = sum(len(batch.rows) for batch in batches), sum(each.rows_lost for each in found.rejections)
    assert found.chunks[-1] == Tally(found.fingerprint, kept + lost)
    return found


def read_source(source, **settings):
    store = open_store(str(source))
    keys = sorted(entry.key for entry in store.entries())
    return Read([chunk for key in keys for chunk in read(store.read(key), key, **settings).chunks])


def junit(**outcomes):
    """junit(test_a="pass", test_b="fail")"""
    inside = {"pass": "", "fail": '<failure message="boom"/>'}
    cases = (f'<testcase classname="Suite" name="{name}">{inside[how]}</testcase>' for name, how in outcomes.items())
    return f'<testsuite name="suite">{"".join(cases)}</testsuite>'
