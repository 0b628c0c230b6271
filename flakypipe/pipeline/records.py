"""Build a graph from the stored records of dependencies. Only records of the main line count."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.config import Settings
from flakypipe.config.uses import SelectingSettings
from flakypipe.core.arrow import Ints, numbers
from flakypipe.core.edits import plain_path
from flakypipe.core.outline import TOP_LEVEL
from flakypipe.history.arrays import high_of, low_of, pair
from flakypipe.history.timeline import Timeline
from flakypipe.ranking.commit_log import DAY_S
from flakypipe.ranking.graph import Graph
from flakypipe.ranking.reach import Reach, as_reported
from flakypipe.tables.inputs import CHANGES
from flakypipe.tables.selection import REACH_SUBJECTS, REACH_USES
from flakypipe.tables.store import ABANDONED_COMMITS, BATCHES, COMMIT_NAMES, LEDGER, READ_DEPENDENCIES
from flakypipe.warehouse import Snapshot
from flakypipe.warehouse.counted import counted_batches
from flakypipe.warehouse.files import projected, read_batches

RECORD_TABLES = (READ_DEPENDENCIES, BATCHES, LEDGER, COMMIT_NAMES, ABANDONED_COMMITS)

# A use, a subject and its lines are packed into one number, since there can be tens of millions of rows.
_SUBJECT_BITS, _LINE_BITS = 27, 8

_Spelling = Callable[[str, str], tuple[str, str]]


@dataclass(frozen=True)
class Records:
    # The batches come newest first, each with its batch_id, file, commit and recorded_at.
    batches: pd.DataFrame
    aliases: Mapping[str, str]
    # Only these settings are kept, because the records are sent to executors.
    settings: SelectingSettings

    @staticmethod
    def of(snapshot: Snapshot, settings: Settings) -> "Records":
        return Records(
            _dated_batches(snapshot, settings.main_branch), settings.aliases, settings.only(SelectingSettings)
        )

    @property
    def fingerprint(self) -> str:
        """Return a text that identifies all that `reach` depends on."""
        read = self.batches[["batch_id", "recorded_at"]].to_numpy(object).tolist()
        settings = self.settings.select_nothing_paths, self.settings.dependencies_max_age_days
        return repr((sorted(read), settings, sorted(self.aliases.items()))) if read else ""

    def newest(self, until: float = math.inf) -> "Records":
        """Return the last record up to `until`, and the earlier records that were still fresh at its time."""
        batches = self.batches[self.batches["recorded_at"] <= until]
        oldest = batches["recorded_at"].max() - self.settings.dependencies_max_age_days * DAY_S
        return replace(self, batches=batches[batches["recorded_at"] >= oldest])

    def reach(self, snapshot: Snapshot, tests: pa.Table, replayed: Collection[str] | None = None) -> Reach | None:
        return Reach(Graph.of(*self.tables(snapshot, replayed)), tests, self.settings) if len(self.batches) else None

    def tables(self, snapshot: Snapshot, replayed: Collection[str] | None = None) -> tuple[pa.Table, pa.Table]:
        """Return the rows of `reach_subjects` and `reach_uses`, from each subject's last record.

        To replay the past, give `replayed`. Every record is then used, but only those paths are kept, to save space.
        """
        names, uses = _PairNumbering(), _PairNumbering()
        # This maps a subject's name and time to its number and commit.
        subjects: dict[tuple[int, float], tuple[int, str]] = {}
        newest: dict[int, float] = {}
        pairs, kept = [np.empty(0, np.int64)], set(replayed or ())
        for rows, commit, recorded_at in _rows(snapshot, self.batches):
            name, named = names.of(rows["test_id"], rows["variant"], self._spelled)
            number = np.full(len(named), -1)
            for at, each in enumerate(named):
                if replayed is not None or newest.setdefault(each, recorded_at) == recorded_at:
                    number[at] = subjects.setdefault((each, recorded_at), (len(subjects), commit))[0]
            subject = number[name]
            rows, subject = rows.filter(subject >= 0), subject[subject >= 0]
            use, used = uses.of(rows["path"], rows["symbol"], _as_use if replayed is None else _of_paths(kept))
            found = (np.array(used, np.int64)[use] << _SUBJECT_BITS | subject) << _LINE_BITS
            lines = numbers(rows["lines"].fill_null(1)).clip(1, 2**_LINE_BITS - 1)
            pairs.append(found | lines if replayed is None else np.unique(found | 1))
        return _tables(list(names.numbers), subjects, list(uses.numbers), np.concatenate(pairs))

    def _spelled(self, test_id: str, variant: str) -> tuple[str, str]:
        return as_reported(self.aliases.get(test_id, test_id)), variant


def mark_outdated(snapshot: Snapshot, subjects: pa.Table, uses: pa.Table) -> pa.Table:
    commits, changes = Timeline.of(snapshot).commits, snapshot.read(CHANGES)
    times = _seconds(commits["time"]).take(pc.index_in(changes["commit"], commits["commit"]))
    recorded_at, graph = numbers(subjects["recorded_at"]), Graph.of(subjects, uses)
    changes = changes.append_column("time", times).filter(pc.field("time") > recorded_at.min(initial=math.inf))
    is_outdated = np.zeros(len(subjects), bool)
    for change in changes.group_by("path").aggregate([("time", "max")]).to_pylist():
        for symbol, (users, _) in graph.users(plain_path(change["path"])).items():
            is_outdated[users] |= (symbol != TOP_LEVEL) & (recorded_at[users] < change["time_max"])
    return subjects.drop_columns("is_outdated").append_column("is_outdated", [is_outdated])


def _dated_batches(snapshot: Snapshot, main_branch: str) -> pd.DataFrame:
    if not snapshot.files(READ_DEPENDENCIES):
        return pd.DataFrame({"batch_id": [], "file": [], "commit": [], "recorded_at": []})
    batches, ledger = counted_batches(snapshot, READ_DEPENDENCIES), snapshot.read(LEDGER, ["read_id", "received_at"])
    commits = Timeline.of(snapshot).commits
    landed = _seconds(commits["time"]).take(pc.index_in(batches["commit"], commits["commit"]))
    came = _seconds(ledger["received_at"]).take(pc.index_in(batches["read_id"], ledger["read_id"]))
    rows: pd.DataFrame = batches.select(["batch_id", "file", "commit", "branch"]).to_pandas()
    rows = rows.assign(landed=landed.to_numpy(), came=came.to_numpy())
    others = Timeline.of(snapshot, with_others=True).commits["commit"].to_pylist()[len(commits) :]
    end = datetime.combine(snapshot.release.as_of, time.max, UTC).timestamp()
    is_on_main = (rows["branch"] == main_branch) | ((rows["branch"] == "") & ~rows["commit"].isin(others))
    is_counted = rows["landed"].notna() | (is_on_main & ((rows["commit"] == "") | (rows["came"] <= end)))
    # A record that names no commit is dated by day, because its parts arrive within one day.
    rows = rows.assign(recorded_at=rows["landed"].fillna(rows["came"] // DAY_S * DAY_S))[is_counted]
    return rows.sort_values(["recorded_at", "commit", "file"], ascending=False)


def _seconds(times: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)


def _rows(snapshot: Snapshot, batches: pd.DataFrame) -> Iterator[tuple[pa.Table, str, float]]:
    schema = projected(READ_DEPENDENCIES, ["batch_id", "test_id", "variant", "path", "symbol", "lines"])
    held = "", schema.empty_table()
    for (recorded_at, commit, file), ids in batches.groupby(["recorded_at", "commit", "file"], sort=False)["batch_id"]:
        if held[0] != file:  # Small records share a file.
            held = str(file), pa.Table.from_batches(read_batches(snapshot.store, str(file), schema), schema)
        yield held[1].filter(pc.is_in(held[1]["batch_id"], pa.array(ids))), str(commit), float(str(recorded_at))


class _PairNumbering:
    """A numbering gives pairs of texts the numbers 0, 1, ... Pairs that are spelled alike share a number."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, str], int] = {}

    def of(self, first: pa.ChunkedArray, second: pa.ChunkedArray, spelled: _Spelling) -> tuple[Ints, list[int]]:
        """Return each row's index among the distinct pairs of these columns, and the number of each such pair."""
        one, other = (column.combine_chunks().dictionary_encode() for column in (first, second))
        index, distinct = pd.factorize(pair(numbers(one.indices), numbers(other.indices)))
        texts = one.dictionary.take(high_of(distinct)).to_pylist(), other.dictionary.take(low_of(distinct)).to_pylist()
        return index, [self.numbers.setdefault(each, len(self.numbers)) for each in map(spelled, *texts)]


def _as_use(path: str, symbol: str) -> tuple[str, str]:
    return plain_path(path), symbol


def _of_paths(kept: set[str]) -> _Spelling:
    """Stored changes name no functions, so all functions of a file count as one."""
    return lambda path, symbol: (plain_path(path) if plain_path(path) in kept else "", symbol * (symbol == TOP_LEVEL))


def _tables(
    names: list[tuple[str, str]],
    subjects: dict[tuple[int, float], tuple[int, str]],
    uses: list[tuple[str, str]],
    pairs: Ints,
) -> tuple[pa.Table, pa.Table]:
    pairs.sort()
    pairs = pairs[np.diff(pairs >> _LINE_BITS, append=-1) != 0]
    use = pairs >> (_SUBJECT_BITS + _LINE_BITS)
    subject, lines = (
        ((pairs >> _LINE_BITS) % 2**_SUBJECT_BITS).astype(np.int32),
        (pairs % 2**_LINE_BITS).astype(np.int32),
    )
    is_code = np.array([symbol != TOP_LEVEL for _, symbol in uses], bool)
    code = np.bincount(subject[is_code[use]], minlength=len(subjects))
    rows = pd.DataFrame(
        [(name, *names[name], commit, recorded_at) for (name, recorded_at), (_, commit) in subjects.items()],
        columns=["name", "test_id", "variant", "commit", "recorded_at"],
    ).assign(uses=code, is_outdated=False)
    rows["replaced_at"] = rows.groupby("name")["recorded_at"].shift(fill_value=math.inf)
    starts = np.searchsorted(use, np.arange(len(uses) + 1)).astype(np.int32)
    users = [pa.ListArray.from_arrays(starts, values) for values in (subject, lines)]
    return (
        pa.Table.from_pandas(rows, REACH_SUBJECTS.schema, preserve_index=False),
        pa.table([[path for path, _ in uses], [symbol for _, symbol in uses], *users], schema=REACH_USES.schema),
    )
