"""A made-up project in which each test or suite acts out one scenario for the judge."""

from datetime import timedelta

from tests.support.pipeline import START, results_of, write_csv

COMMITS = 200
HOURS_APART = 3
# Nothing runs on these commits, so a failure that follows them has several suspects.
UNTESTED = (*range(60, 63), *range(191, 194))
CHANGED = {61: ["shop/tax.py"], 62: ["README.md", "docs/Guide.MD", ".gitignore"], 192: ["bank/ledger.py"]}


def strip(**marks):
    """Passes, except where told: strip(F=[3, 4], FP=[9]). `gone` is for no result."""
    at = {commit: mark for mark, commits in marks.items() for commit in commits}
    return ["." if n in UNTESTED or at.get(n) == "gone" else at.get(n, "P") for n in range(COMMITS)]


def suite(name, tests, **marks):
    return {f"{name}::test_{number}": strip(**marks) for number in range(tests)}


HISTORIES = {
    **{test: marks for n in range(40) for test, marks in suite(f"quiet{n}/test_part{n}.py", 2).items()},
    **{f"host{n}/test_job{n}.py::test_outage": strip(F=[120]) for n in range(12)},
    **suite("shop/test_tax.py", 3, F=range(63, 70)),
    "shop/test_tax.py::test_joins_late": strip(F=range(65, 70), gone=[63, 64]),
    **suite("bank/test_ledger.py", 2, F=range(194, 200)),
    "bank/test_ledger.py::test_flaky_and_broken": strip(FP=[150, 165, 180], F=range(194, 200)),
    **suite("web/test_browser.py", 5, F=[12, 37, 81, 104, 133, 171]),
    "net/test_socket.py::test_flaky": strip(F=[8, 31, 52, 90, 113, 141, 160, 186]),
    "mail/test_send.py::test_flaky_with_a_real_break": strip(F=[10, 44, 77, *range(126, 140), 175]),
    "db/test_pool.py::test_retried": strip(FP=[170, 189], FFP=[197]),
    "db/test_lock.py::test_flaked_once": strip(FP=[100]),
    "cache/test_warm.py::test_mended": strip(FP=[2, 4, 6]),
    "disk/test_sync.py::test_relapses": strip(FP=[2, 4, 6, 150, 156]),
    "disk/test_seek.py::test_relapses_once": strip(FP=[2, 4, 6, 150]),
    "api/test_upstream.py::test_broken_from_outside": strip(PFFF=[199]),
    "new/test_feature.py::test_never_passed": strip(gone=range(195), F=range(195, 200)),
    "ui/test_menu.py::test_first_failure": strip(F=[199]),
    "old/test_legacy.py::test_removed": strip(F=range(20, 28), gone=range(28, 200)),
    "etc/test_later.py::test_switched_off": strip(F=range(93, 100), S=range(100, 200)),
    "gen/test_proto.py::test_does_not_build": strip(B=[198, 199]),
    "gen/test_grpc.py::test_builds_again": strip(B=[197, 198]),
}
MESSAGES = {"net": "ConnectionResetError: port {n} reset", "db": "TimeoutError: waited {n} ms"}


def time_of(commit):
    return START + timedelta(hours=commit * HOURS_APART)


def story_results():
    rows = results_of(HISTORIES, hours_apart=HOURS_APART, duration_s=2)
    for number, row in enumerate(rows):
        file = row["test_id"].partition("::")[0]
        message = MESSAGES.get(file.partition("/")[0], "") if row["outcome"] == "FAILED" else ""
        # Retries belong to one run; only the upstream test is run again later.
        run = f"{row['commit']}-{number if 'upstream' in file else 0}"
        row.update(file=file, message=message.format(n=number), run_id=run)
    return rows


def write_story(source):
    write_csv(source / "results.csv", story_results())
    write_csv(
        source / "commits.csv",
        [
            {"commit": f"c{n}", "timestamp": time_of(n).isoformat(), "author": f"dev{n % 4}@example.org"}
            for n in range(COMMITS)
        ],
    )
    write_csv(
        source / "changes.csv",
        [
            {"commit": f"c{n}", "path": path}
            for n in range(COMMITS)
            for path in CHANGED.get(n, [f"lib/part{n % 50}.go"])
        ],
    )
