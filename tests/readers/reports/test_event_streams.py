"""go test -json and Bazel's build events."""

from datetime import UTC, datetime

import pytest

from flakypipe.core.run import RunMetadata
from tests.support.reports import (
    attempts,
    bazel_build,
    bazel_event,
    bazel_result,
    bazel_summary,
    json_lines,
    read,
    result_rows,
)


def go(*steps):
    """Each step is "action test" or "output test text"; a dash for the test means the package."""
    events = []
    for step in steps:
        action, test, *output = step.split(" ", 2)
        event = {"Action": action, "Package": "p"} | ({} if test == "-" else {"Test": test})
        events.append(event | ({"Output": f"{output[0]}\n"} if output else {}))
    return json_lines(*events)


GO_RUNS = {
    "rerun": (go("run A", "fail A", "fail -", "run A", "pass A", "pass -"), {"p::A": "FP"}),
    "rerun answered by the cache": (
        go("run A", "fail A", "fail -", "run A", "pass A", "output - ok  p (cached)", "pass -"),
        {"p::A": "FP"},
    ),
    "timeout": (
        go("run A", "pause A", "run B", "output B panic: test timed out after 1s", "fail -"),
        {"p::A": "?", "p::B": "T"},
    ),
    "panic in a subtest beside another test": (
        go("run A", "run B", "run B/x", "output B/x panic: nil map", "fail -"),
        {"p::A": "?", "p::B": "F", "p::B/x": "F"},
    ),
    "package fails with no failed test": (go("run A", "pass A", "fail -"), {"p::A": "P", "p": "F"}),
    "benchmark with no closing event": (go("run BenchmarkA", "pass -"), {"p::BenchmarkA": "P"}),
    "no test files": (go("start -", "skip -"), {}),
    "old build failure": ("# q\nFAIL\tq [build failed]\n" + go("run A", "skip A", "pass -"), {"q": "B", "p::A": "S"}),
    "dependency does not build": (
        json_lines(
            {"ImportPath": "dep", "Action": "build-output", "Output": "undefined: x"},
            {"ImportPath": "dep", "Action": "build-fail"},
            {"Action": "fail", "Package": "p", "FailedBuild": "dep"},
        ),
        {"p": "B"},
    ),
}


@pytest.mark.parametrize(("stream", "expected"), GO_RUNS.values(), ids=GO_RUNS)
def test_go_events(stream, expected):
    assert (attempts(stream), read(stream).problem) == (expected, None)


def test_a_go_test_that_was_running_at_the_cut_has_no_result():
    stream = go("run A", "pass A", "run B") + '{"Action":"pa'
    assert attempts(stream) == {"p::A": "P"}
    assert "cut short" in read(stream).problem


TEST_TARGET = bazel_event("targetConfigured", configured={"testSize": "SMALL"})
SHARDS = [{"testResult": {"run": 1, "shard": shard}} for shard in (1, 2)]
BAZEL_BUILDS = {
    "flake": ([bazel_result("PASSED", 2), bazel_result("TIMEOUT"), bazel_summary("FLAKY")], "TP"),
    "one shard fails for good": (
        [bazel_result("PASSED"), bazel_result("FAILED", 1, 2), bazel_result("FAILED", 2, 2)],
        "FF",
    ),
    "one shard flakes": ([bazel_result("PASSED"), bazel_result("FAILED", 1, 2), bazel_result("PASSED", 2, 2)], "FP"),
    "one shard never reports": (
        [bazel_event("targetCompleted", completed={"success": True}, children=SHARDS), bazel_result("PASSED")],
        "?",
    ),
    "the summary disagrees": ([bazel_result("PASSED"), bazel_summary("TIMEOUT")], "T"),
    "remote failure": ([bazel_summary("REMOTE_FAILURE")], "I"),
    "does not compile": (
        [TEST_TARGET, bazel_event("targetCompleted", completed={}), bazel_event("testSummary", aborted={})],
        "B",
    ),
    "interrupted": ([TEST_TARGET, bazel_event("targetCompleted", aborted={"reason": "USER_INTERRUPTED"})], "?"),
    "incompatible platform": ([TEST_TARGET, bazel_event("targetCompleted", aborted={"reason": "SKIPPED"})], "S"),
}


@pytest.mark.parametrize(("events", "expected"), BAZEL_BUILDS.values(), ids=BAZEL_BUILDS)
def test_bazel_events(events, expected):
    library = bazel_event("targetCompleted", "//a:library", aborted={"reason": "INCOMPLETE"})
    assert attempts(bazel_build(library, *events)) == {"//a:t": expected}


@pytest.mark.parametrize(
    "stream",
    [
        go("run A", "pass A", "output - ok  p (cached)", "pass -"),
        bazel_build(bazel_result("PASSED", cachedLocally=True), bazel_summary("PASSED")),
        bazel_build(bazel_result("PASSED", executionInfo={"cachedRemotely": True})),
    ],
    ids=["go", "bazel", "bazel remote"],
)
def test_a_cached_result_is_shown_but_is_no_new_run(stream):
    assert list(attempts(stream).values()) == ["P"]
    assert result_rows([read(stream)], RunMetadata("c1", datetime.now(UTC))).num_rows == 0
