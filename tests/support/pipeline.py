"""Spell out a history, run the real pipeline on it, and read the tables."""

import csv
from datetime import UTC, date, datetime, timedelta

import pytest

from flakypipe.core.outcomes import LETTERS

START = datetime(2026, 3, 1, tzinfo=UTC)
KEY = "a key for tests"
OUTCOME_OF = {mark: str(outcome) for outcome, mark in LETTERS.items()}


@pytest.fixture(scope="session")
def spark():
    """One Spark for the tests of Spark. Runs in this process with `engine="spark"` use it."""
    from flakypipe.pipeline.engines.spark_session import start_spark

    with start_spark() as context:
        yield context


def results_of(histories, start=START, hours_apart=1, **columns):
    """{"a": "PPF.P"} gives test a results on commits c0, c1, c2 and c4. A list allows retries: ["P", "FP"]."""
    return [
        {
            "test_id": test_id,
            "commit": f"c{number}",
            "timestamp": (start + timedelta(hours=number * hours_apart, seconds=attempt)).isoformat(),
            "outcome": OUTCOME_OF[mark],
            **columns,
        }
        for test_id, history in histories.items()
        for number, marks in enumerate(history)
        for attempt, mark in enumerate(marks.strip("."))
    ]


def write_csv(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def run_pipeline(source, warehouse, as_of=None, until="publish", flags=None, **settings):
    """Takes a few seconds, so share the result between tests.

    Returns the run's context; with `until`, the later stages are left for the caller.
    """
    from flakypipe.config import Settings
    from flakypipe.pipeline.night import STAGES, begin, run_stage

    settings = Settings(**{"warehouse": str(warehouse), "anonymization_key": KEY, **settings})
    context = begin(str(source), settings, date.fromisoformat(as_of) if as_of else None, **(flags or {}))
    stages = list(STAGES)
    for name in stages[1 : stages.index(until) + 1]:
        run_stage(name, context)
    return context


def in_process(draft, **settings):
    """A context for running part of a stage on a draft that has no warehouse."""
    from flakypipe.config import Settings
    from flakypipe.pipeline.context import Context

    context = Context(Settings(**settings), None, draft)
    context.base, context.map = draft.only(()), lambda function, items: list(map(function, items))
    return context


def draft_on(snapshot, without=()):
    """A draft with the same tables, to write to."""
    from flakypipe.warehouse import Draft

    left_out = {table.name for table in without}
    tables = {name: files for name, files in snapshot.release.tables.items() if name not in left_out}
    return Draft(snapshot.store, snapshot.release.model_copy(update={"tables": tables}))


def rows_of(snapshot, table, *columns):
    """A set of tuples, for exact comparison."""
    rows = [tuple(row.values()) for row in snapshot.read(table, columns or None).to_pylist()]
    assert len(set(rows)) == len(rows), f"{table.name} repeats a row"
    return set(rows)


def counted(snapshot):
    """The test id of every stored result that counts."""
    from flakypipe.tables.store import READ_RESULTS
    from flakypipe.warehouse.counted import counted_batches

    batches = set(counted_batches(snapshot, READ_RESULTS)["batch_id"].to_pylist())
    rows = snapshot.read(READ_RESULTS).to_pylist()
    return "".join(sorted(row["test_id"] for row in rows if row["batch_id"] in batches))


def stored_text(warehouse):
    """All that the warehouse's files hold, decoded."""
    import pyarrow.parquet as pq

    files = (file for file in warehouse.rglob("*") if file.is_file())
    return "".join(
        str(pq.read_table(file).to_pylist() if file.suffix == ".parquet" else file.read_bytes()) for file in files
    )


def published_tables(snapshot):
    """Every published table, in an order that lets two releases be compared."""
    from flakypipe.tables.catalog import PUBLISHED

    return {name: sorted(snapshot.read(table).to_pylist(), key=repr) for name, table in PUBLISHED.items()}


def publish_rows(warehouse, as_of, tables):
    """Publish {Table: [row, ...]} with no run, to test what only reads a warehouse. Columns left out are null."""
    import pyarrow as pa

    from flakypipe.warehouse import Draft, Warehouse
    from flakypipe.warehouse.release import Release

    house = Warehouse(str(warehouse))
    current = house.current()
    release = Release.following(current and current.release, as_of, window_days=30)
    draft = Draft(house.store, release)
    for table, rows in tables.items():
        draft.put(table, pa.Table.from_pylist(rows, table.schema))
    house.publish(release)
    return draft


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """One run of `flakypipe demo` for any test to read, not to change: .source, .warehouse, .snapshot, .output."""
    from types import SimpleNamespace

    from click.testing import CliRunner

    from flakypipe.cli.main import main
    from flakypipe.warehouse import Warehouse

    out = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(main, ["demo", "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    snapshot = Warehouse(str(out / "warehouse")).published()
    return SimpleNamespace(source=out / "source", warehouse=out / "warehouse", snapshot=snapshot, output=result.output)
