"""Whatever text the inputs hold, the night publishes, and concludes what it does from plain text."""

import json
import random
from collections import Counter
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flakypipe.core.privacy import without_nul
from flakypipe.tables import judged, published
from tests.support.pipeline import START, published_tables, results_of, run_pipeline

WORD = "Made" + "UpWord"
PIECES = [
    *"\0\0\0\t\r\n \x1b\x7f\x85\xa0\u2028\u202e\ufeff\uffff\U0001f600é\u0301İ'\"`\\/%*?[](){}<>$#@.,:;=|&-_",
    *("::", "%s", "%40", "\x1b[7m", "null", "NaN", "None", "12:30:45", ".json", "..", "x" * 190, "token: ", "/tmp/a"),
    *("snapshot@2026-03-01T12:30:45.json", "ann@\x1b[7mexample\x1b[27m.com", "ada@example.org", "a@b.c", "a@localhos"),
]
SHAPES = ["PPPPPPPP", "PPPFFFFF", "PFPPFPFP", ["P", "FP", "P", "FP", "FP", "P", "FP", "P"], "PPFFPPPP"]


def odd(chance):
    return "".join(chance.choices(PIECES, k=chance.randint(1, 6)))


def write_lines(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    chance, source = random.Random(1), tmp_path_factory.mktemp("source")
    names = ["a", "a\0", "a\0b", "a\0c", "\0", "\0a@b.c", *(odd(chance) for _ in range(150))]
    tests = dict.fromkeys((name, variant) for name in names for variant in ("", "\0" + odd(chance)))
    shapes = {test: SHAPES[number % 5] for number, test in enumerate(tests)}
    runs = {f"c{number}": odd(chance) for number in range(8)}
    rows = []
    for (name, variant), shape in shapes.items():
        for row in results_of({name: shape}, variant=variant, file=odd(chance), branch="main"):
            message = chance.choice([odd(chance), odd(chance) + f" pg://ci:{WORD}@db"]) * (row["outcome"] != "PASSED")
            rows.append(row | {"run_id": runs[row["commit"]], "job": runs["c0"], "message": message})
    side = [row | {"branch": "topic" + odd(chance), "commit": "p" + odd(chance)} for row in chance.sample(rows, 60)]
    bad = [row | {chance.choice(["outcome", "timestamp"]): "no" + odd(chance)} for row in chance.sample(rows, 20)]
    write_lines(source / "results ada@example.org \x1b[7m%41 #?.jsonl", [*rows, *side, *bad])
    paths = [{"commit": commit, "path": f"{odd(chance)}.{odd(chance)}"} for commit in runs for _ in range(20)]
    write_lines(source / "changes.jsonl", [*paths, *({"commit": "c3", "path": path} for path in ("a.b", "a.b\0c"))])
    times = [(START + timedelta(hours=number)).isoformat() for number in range(8)]
    commits = [
        {"commit": commit, "timestamp": time, "author": odd(chance)} for commit, time in zip(runs, times, strict=True)
    ]
    write_lines(source / "commits.jsonl", commits)

    write_lines(source / "halves.jsonl", results_of({f"half{chr(code)}": "PP" for code in (0xD800, 0xD801)}))
    not_utf8 = pa.array([b"byte\xfe", b"byte\xff"]).view(pa.string())
    pq.write_table(
        pa.Table.from_pylist(results_of({"": "PP"})).set_column(0, "test_id", not_utf8), source / "b.parquet"
    )
    shapes |= {(name, ""): "PP" for name in ("half\\ud800", "half\\ud801", "byte\\xfe", "byte\\xff")}

    projects = {f"p{number}": [name.replace("!", "")] for number, name in enumerate(names) if name.isprintable()}
    context = run_pipeline(source, tmp_path_factory.mktemp("warehouse"), projects=projects)
    return context.warehouse.published(), {tuple(map(without_nul, test)): shape for test, shape in shapes.items()}


def test_distinct_tests_stay_distinct_and_keep_their_own_history(night):
    snapshot, shapes = night
    transitions = {
        (row["test_id"], row["variant"]): row["transitions"] for row in snapshot.read(judged.TESTS).to_pylist()
    }
    expected = {"PPPFFFFF": 1, "PFPPFPFP": 6, "PPFFPPPP": 2}
    assert transitions == {test: expected.get(str(shape), 0) for test, shape in shapes.items()}
    assert Counter(row["test_id"] for row in published_tables(snapshot)["schedule"]) == Counter(
        name for name, _ in shapes
    )


def test_bad_rows_are_listed(night):
    reasons = night[0].read(published.REJECTED_INPUTS)["reason"].to_pylist()
    assert sum(reason.startswith(("Its outcome", "Its timestamp")) for reason in reasons) == 20


def test_no_secret_is_published(night):
    assert WORD not in str(published_tables(night[0]))
