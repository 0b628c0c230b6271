"""`flakypipe tickets`, against a stand-in that pages and limits as GitHub documents."""

import json
import shutil
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from flakypipe.tables.judged import TESTS
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.keys import CURRENT
from tests.support.github import TOKEN, serving
from tests.support.pipeline import draft_on, results_of, run_pipeline, write_csv

LOST = "ConnectionResetError: peer closed @everyone"
FLAKY = {"net::test_a": "P~PP~P~P", "net::test_b": "PP~PP~PP", "cart::test_c": "P~PPP~PP", "steady": "P" * 8}


class Issues:
    """It serves two issues a page, and refuses every fifth request for its rate limit."""

    def __init__(self):
        self.issues, self.requests, self.dies_after_creating = [], 0, False
        for number in range(3):
            self.create({"title": "Somebody's", "body": None, "labels": ["flakypipe"] * (number < 2)})

    def create(self, fields):
        labels = [{"name": name} for name in fields["labels"]]
        self.issues.append(fields | {"number": len(self.issues) + 1, "state": "open", "labels": labels})
        return self.issues[-1]

    def __call__(self, request):
        self.requests += 1
        if self.requests % 5 == 0:
            return 403, {"retry-after": 0}, {"message": "You have exceeded a secondary rate limit."}
        url = urlsplit(request.path)
        if request.command == "POST":
            made = self.create(json.loads(request.body))
            return (500, {}, {}) if self.dies_after_creating else (201, {}, made)
        if request.command == "PATCH":
            issue = self.issues[int(url.path.rpartition("/")[2]) - 1]
            issue |= json.loads(request.body)
            issue["closed_at"] = datetime.now(UTC).isoformat() if issue["state"] == "closed" else None
            return 200, {}, issue
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        rows = [each for each in self.issues if "labels" not in query or {"name": query["labels"]} in each["labels"]]
        rows, page = rows[:: 1 if query["direction"] == "asc" else -1], int(query.get("page", 1))
        following = f'<http://{request.headers["Host"]}{url.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, {"Link": following} if rows[2 * page :] else {}, rows[2 * page - 2 : 2 * page]


def night(folder, histories):
    rows = [row | {"message": "", "run_id": "r7"} for row in results_of(histories)]
    for row in (row for row in rows if row["outcome"] != "PASSED"):
        row["message"] = LOST if "net" in row["test_id"] else "assert 0"
    write_csv(folder / "source/results.csv", rows)
    run_pipeline(folder / "source", folder / "warehouse")
    return folder / "warehouse"


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return night(tmp_path_factory.mktemp("flaky"), FLAKY)


def test_a_dry_run_needs_no_token_and_groups_tests_by_cause(warehouse, cli):
    flags = ("tickets", "--warehouse", warehouse, "--dry-run")
    first, second = json.loads(cli(*flags, "--format", "json").stdout)
    assert (first["tests"], first["flakes"], second["tests"]) == (["net::test_a", "net::test_b"], 5, ["cart::test_c"])
    assert (first["message"], first["failing_runs"]) == (LOST, ["r7"])
    assert first["next_command"].startswith("flakypipe diagnose net::test_a ")
    assert f"\n    {LOST}\n" in cli(*flags, "--max", 1).stdout


def test_red_runs_are_counted_in_tables_that_lack_the_count_by_id(tmp_path, cli):
    def red_runs():
        return [each["red_runs"] for each in json.loads(cli(*flags).stdout)]

    house = Warehouse(str(night(tmp_path, {"net::test_a": "P~PPFP~PPFPP~P"})))
    flags = ("tickets", "--warehouse", tmp_path / "warehouse", "--dry-run", "--format", "json")
    assert red_runs() == [2]
    draft = draft_on(house.published())
    draft.put(TESTS, [row | {"red_runs_of_id": None} for row in draft.read(TESTS).to_pylist()])
    house.store.write(CURRENT, draft.release.to_json())
    assert red_runs() == [2]


def test_issues_are_opened_once_updated_closed_and_reopened(warehouse, cli, tmp_path, monkeypatch):
    shutil.copytree(warehouse, tmp_path / "warehouse")
    monkeypatch.setattr("flakypipe.exports.tickets.issues.PAUSE_S", 0)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with serving(github := Issues()) as url:

        def run(*more):
            flags = ("--warehouse", tmp_path / "warehouse", "--github", "acme/shop", "--api-url", url, *more)
            result = cli("tickets", *flags, "--format", "json")
            return result.stdout and [(row["action"], row["number"]) for row in json.loads(result.stdout)]

        github.dies_after_creating = True
        assert not run()
        github.dies_after_creating = False
        assert run("--max", 1) == [("unchanged", 4)]
        assert run() == [("unchanged", 4), ("opened", 5)]

        calm = {name: marks + "P" * 40 for name, marks in FLAKY.items()}
        night(tmp_path, calm | {"net::test_a": "P~PP~P~P" * 6})
        assert run() == [("closed", 5), ("updated", 4)]
        cli("mark", "fixed", "net::test_a", "--reason", "verified", "--to", tmp_path / "source")
        night(tmp_path, calm | {"cart::test_c": "P~PPP~PP" * 6})
        assert run() == [("closed", 4), ("reopened", 5)]
    assert [issue["state"] for issue in github.issues] == ["open"] * 3 + ["closed", "open"]
