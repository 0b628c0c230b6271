import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from flakypipe.ci.github.actions import Artifact, Run, variants_of
from flakypipe.cli import github_address
from flakypipe.config import Settings
from flakypipe.readers.chunks import Rejection, Rows
from flakypipe.readers.objects import SourceObject, read_object
from flakypipe.tables.inputs import RESULTS
from tests.support.github import START, TOKEN, StandIn, junit, sha

REPORT = {"out/junit.xml": junit({"tests.test_a::test_b": None})}
HOUR = timedelta(hours=1)


@pytest.fixture
def github(monkeypatch, tmp_path):
    with StandIn().started() as stand_in:
        monkeypatch.chdir(tmp_path)
        for name in ("GITHUB_ACTIONS", "GH_TOKEN", "GH_HOST", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "CI"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("GITHUB_API_URL", stand_in.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield stand_in


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def imported(cli, github, source):
    def run(*flags, name="acme/shop", exit_code=0):
        result = cli("import-github", name, "--to", source, *flags)
        assert (result.exit_code, result.stdout) == (exit_code, ""), result.output
        assert TOKEN not in result.output
        return result.stderr

    return run


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr("flakypipe.github.time.sleep", (seconds := []).append)
    return seconds


def stored(source, *columns):
    """As the night reads them."""
    files = [file for file in source.rglob("*") if file.is_file()]
    objects = (SourceObject(file.relative_to(source).as_posix(), START, file) for file in files)
    chunks = [chunk for each in objects for chunk in read_object(each, Settings())]
    assert [chunk for chunk in chunks if isinstance(chunk, Rejection)] == []
    tables = (chunk.rows for chunk in chunks if isinstance(chunk, Rows) and chunk.table is RESULTS)
    return sorted(tuple(row[name] for name in columns) for rows in tables for row in rows.to_pylist())


def test_each_report_gets_its_runs_commit_branch_attempt_and_time(github, imported, source):
    github.page_size = 2
    run = github.run(sha(1), reruns=[START + HOUR, START + 2 * HOUR], title="Round taxes for Writer (#4)\n\nWhy.")
    for minutes in (5, 65, 125):
        github.artifact(run, f"test-results-linux-attempt-{minutes}", REPORT, timedelta(minutes=minutes))
    github.artifact(github.run(sha(2), START + HOUR, head_branch="feature/x"), "junit-macos-14", REPORT)
    github.artifact(run, "wheel", {"shop.py": "print(1)", "../../pom.xml": "<project/>"})
    github.artifact(run, "junit-old", REPORT, expired=True)

    assert "Imported 4 artifacts" in (told := imported())
    assert "1 with no test report; 1 expired or deleted." in told
    assert stored(source, "variant", "commit", "branch", "run_id", "attempt", "timestamp") == [
        *(("linux", sha(1), "main", "9000", number + 1, START + number * HOUR) for number in range(3)),
        ("macos-14", sha(2), "feature/x", "9001", 1, START + HOUR),
    ]
    [commits] = source.glob("git/github/*.jsonl")
    assert json.loads(commits.read_text()) == {
        "commit": sha(1),
        "timestamp": START.isoformat(),
        "author": "",
        "title": "Round taxes for <someone> (#4)",
    }
    assert {token for _, token in github.storage_log} == {None}


def test_no_run_of_a_pull_request_or_fork_passes_for_main(github, imported, source):
    fork = {"head_repository": {"id": 8}}
    runs = [
        github.run(sha(0)),
        github.run(sha(1), event="pull_request", pull_requests=[{"number": 5}]),
        github.run(sha(2), event="pull_request_target", **fork),
        github.run(sha(3), **fork),
        github.run(sha(4), head_repository=None),
        github.run(sha(5), event="pull_request", head_branch=None),
        github.run(sha(0), event="pull_request", head_branch="release"),
        github.run(sha(6), event="workflow_run"),
        github.run(sha(7), event="issue_comment"),
        github.run(sha(8), status="in_progress"),
    ]
    for run in runs:
        github.artifact(run, "junit", REPORT)
    assert "1 of runs that have not finished; 2 of runs that do not say which code" in imported()
    assert [branch for _, branch in stored(source, "run_id", "branch")] == [
        *("main", "pull/5/main", "pull/main", "pull/main", "pull/main", "pull/detached", "release")
    ]
    # Each pull request's run may have merged with another main, so no two runs can disagree on one commit.
    commits = [commit for _, commit in stored(source, "run_id", "commit")]
    assert (commits[1], commits[-1]) == (f"{sha(1)}-merge-9001", f"{sha(0)}-merge-9006")
    assert re.findall("[0-9a-f]{40}", next(source.glob("git/github/*.jsonl")).read_text()) == [sha(0)]


def test_it_lists_no_further_back_than_it_was_asked(github, imported, source):
    github.page_size, now = 2, datetime.now(UTC)
    for number in range(20):
        github.artifact(github.run(sha(number), now - timedelta(days=19.5 - number)), "junit", REPORT)
    assert "Imported 1 artifact " in imported("--days", 1)
    assert len([path for path, _ in github.api_log if "/artifacts?" in path]) == 2


def test_an_error_in_the_listing_keeps_what_was_listed(github, imported, source):
    github.page_size = 2
    for number in range(4):
        github.artifact(github.run(sha(number), START + number * HOUR), "junit", REPORT)
    github.troubles = [("artifacts?per_page=2&page=2", 401, {}, {})]
    imported(exit_code=1)
    assert stored(source, "commit") == sorted((sha(number),) for number in (2, 3))
    assert "Imported 2 artifacts" in imported()


def test_it_resumes_and_fetches_nothing_twice(github, imported, source):
    for number in range(4):
        github.artifact(github.run(sha(number), START + number * HOUR), "junit", REPORT if number else {"a.txt": "a"})
    github.troubles = [("artifacts/3/zip", 401, {}, {})]
    assert "Imported 1 artifact " in imported(exit_code=1)
    assert "2 seen before" in imported()
    before = sorted(source.rglob("*"))
    assert "Imported 0 artifacts" in imported()
    assert (sorted(source.rglob("*")), len(github.storage_log)) == (before, 4)
    assert stored(source, "commit") == sorted((sha(number),) for number in (1, 2, 3))


@pytest.mark.parametrize("is_upload_first", [True, False])
def test_nothing_counts_twice_beside_upload(github, imported, source, cli, tmp_path, is_upload_first):
    run = github.run(sha(1))
    for system in ("linux", "windows"):
        github.artifact(run, f"junit-{system}", REPORT)
    (tmp_path / "junit.xml").write_text(REPORT["out/junit.xml"])
    # A pull request's job uploads under its trial merge.
    facts = ("--commit", sha(2 if is_upload_first else 1), "--run-id", run["id"], "--variant", "linux")
    steps = [lambda: cli("upload", "junit.xml", "--to", source, *facts), imported]
    for step in steps if is_upload_first else steps[::-1]:
        step()
    assert stored(source, "variant") == [("linux",), ("windows",)]


def test_it_waits_as_long_as_a_rate_limit_says(github, imported, source, waits):
    github.artifact(github.run(sha(1)), "junit", REPORT)
    github.troubles = [
        ("artifacts?", 403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 1000}, {}),
        ("runs?", 429, {"retry-after": 7}, {}),
        ("/zip", 403, {"x-ratelimit-remaining": 9}, {"message": "You have exceeded a secondary rate limit."}),
        ("/zip", 429, {}, {}),
        ("/blob", 503, {}, b""),
    ]
    assert "Waiting 7 s" in imported()
    assert waits == [pytest.approx(1000, abs=60), 7, 60, 120]
    assert len(stored(source, "commit")) == 1


def test_one_bad_artifact_costs_no_other_and_is_tried_again(github, imported, source):
    for number in range(4):
        github.artifact(github.run(sha(number)), "junit", REPORT)
    github.troubles = [
        ("artifacts/1/zip", 410, {}, {}),
        ("blob/2", 403, {}, b"<Error>expired signature</Error>"),
        ("blob/3", 200, {}, github.zips[3][:60]),
    ]
    told = imported(exit_code=1)
    assert "1 expired or deleted; 2 failed" in told
    assert "signature" not in told
    assert len(stored(source, "commit")) == 1
    imported()
    assert len(stored(source, "commit")) == 4


def test_a_renamed_repository_is_followed_and_a_link_elsewhere_gets_no_token(github, imported, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    monkeypatch.setenv("GH_TOKEN", f"{TOKEN}\r\n")
    github.artifact(github.run(sha(1)), "junit", REPORT)
    github.troubles = [
        ("shop/actions/artifacts?", 200, {"Link": f'<{github.storage_url}/next>; rel="next"'}, {"artifacts": []}),
        ("/next", 200, {}, {"artifacts": github.artifacts}),
    ]
    assert "Imported 1 artifact " in imported("--api-url", github.url + "/", name="acme/old-name.git")
    assert [token for _, token in github.storage_log] == [None, None]


def test_an_address_names_the_server(github, imported, monkeypatch):
    monkeypatch.delenv("GITHUB_API_URL")
    monkeypatch.setattr(github_address, "PUBLIC_API", github.storage_url)
    github.artifact(github.run(sha(1)), "junit", REPORT)
    assert "Imported 1 artifact " in imported(name=f"{github.url}/acme/shop.git")
    assert github.api_log[0] == ("/api/v3/repos/acme/shop", f"Bearer {TOKEN}")
    assert github.storage_log == [("/blob/1/?signature=abc", None)]


def test_a_jobs_token_goes_to_no_other_server(github, imported, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", github.storage_url)
    assert "so it is not sent to" in imported(name=f"{github.url}/acme/shop", exit_code=1)
    assert github.api_log == github.storage_log == []


GHE, PUBLIC = "https://ghe.example/api/v3", "https://api.github.com"


@pytest.mark.parametrize(
    ("address", "variables", "expected"),
    [
        ("acme/shop", {"GH_ENTERPRISE_TOKEN": "other"}, (PUBLIC, TOKEN)),
        ("http://www.GitHub.com/acme/shop/", {"GH_ENTERPRISE_TOKEN": "other"}, (PUBLIC, TOKEN)),
        ("https://acme.ghe.com/acme/shop", {"GH_ENTERPRISE_TOKEN": "other"}, ("https://api.acme.ghe.com", TOKEN)),
        ("git@ghe.example:acme/shop.git", {}, (GHE, TOKEN)),
        ("https://ann:secret@ghe.example/acme/shop", {"GH_ENTERPRISE_TOKEN": "other"}, (GHE, "other")),
        ("https://ghe.example/acme/shop", {"GH_ENTERPRISE_TOKEN": "other", "GITHUB_API_URL": PUBLIC}, (GHE, "other")),
        ("https://ghe.example/acme/shop", {"GH_ENTERPRISE_TOKEN": "other", "GH_HOST": "b.example"}, (GHE, TOKEN)),
        ("acme/shop", {"GITHUB_API_URL": GHE}, (GHE, TOKEN)),
    ],
)
def test_each_server_gets_its_own_token(monkeypatch, address, variables, expected):
    monkeypatch.setattr(github_address.os, "environ", {"GITHUB_TOKEN": TOKEN} | variables)
    name, api = github_address.address_option(None, None, address)
    assert (name, github_address.api_and_token("", api)) == ("acme/shop", expected)


def test_flags_choose_artifacts_and_a_default_branch_of_another_name_is_history(github, imported, source):
    github.repository["default_branch"] = "master"
    run = github.run(sha(1), head_branch="master")
    for name, size in (("e2e-chrome-17", 1), ("e2e-huge", 2 << 20), ("docs", 1)):
        github.artifact(run, name, REPORT, size_in_bytes=size)
    told = imported("--artifacts", "E2E-*", "--max-mb", 1, "--variant-pattern", r"e2e-([a-z]+)")
    assert "1 left out by --artifacts or --days; 1 over --max-mb" in told
    assert 'main_branch = "master"' in told
    assert stored(source, "variant") == [("chrome",)]
    assert sha(1) in next(source.glob("git/github/*.jsonl")).read_text()


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ((404, {}, {}), "has no repository acme/shop, or the token may not read it"),
        ((403, {}, {"message": "Resource not accessible"}), "must hold a token that may read"),
        ((200, {}, b"<html>"), "is not GitHub's API"),
        ((200, {}, {"id": "x"}), "has no usable id"),
    ],
)
def test_a_refusal_is_explained(github, imported, source, trouble, message):
    github.troubles = [("/repos", *trouble)]
    assert message in imported(exit_code=1)
    assert not source.exists()


def variants(*names, paths=("tests.yml",)):
    facts = {"id": 123456, "event": "push", "head_sha": sha(1), "created_at": START, "run_number": 18}
    pairs = [(name, Run(path=path, **facts)) for path in paths for name in names]
    return list(variants_of([(Artifact(id=n, name=name), run) for n, (name, run) in enumerate(pairs)], None).values())


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("Test Results (Python 3.11, ubuntu-latest)", "Python 3.11, ubuntu-latest"),
        ("test-results", ""),
        ("junit-node-18.xml", "node-18"),
        ("reports-linux-shard-2-of-4", "linux"),
        ("junit-shard-2-3.11", "3.11"),
        (f"linux-pytest-py312-{sha(1)[:8]}", "linux-py312"),
        ("results-windows-123456-2", "windows"),
        ("report-arm64-2026-03-01", "arm64"),
    ],
)
def test_a_variant_is_the_name_without_what_changes_from_run_to_run(name, variant):
    assert variants(name) == [variant]


def test_two_workflows_with_one_artifact_name_are_two_variants():
    assert variants("junit", paths=("ci/linux.yml", "ci/windows.yml")) == ["linux", "windows"]
