"""Read the warehouse as an outside tool would."""

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def delta_rows(store, table):
    log = DeltaTable(store.uri_of(table.folder), storage_options=store.delta_options())
    rows = pa.table(QueryBuilder().register("t", log).execute("select * from t").read_all())
    return sorted(rows.cast(table.schema).to_pylist(), key=repr)
