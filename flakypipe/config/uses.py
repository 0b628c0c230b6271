"""Declare the settings of triage, reruns, selection, the data set, the report and notifications."""

import json
import re
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from flakypipe.core.privacy import PSEUDONYM_PATTERN


class TriagingSettings(BaseModel):
    failure_exit_codes: list[Annotated[int, Field(ge=1)]] = Field(
        [], description="The exit codes that mean only that tests failed. Default: those of the report's runner."
    )
    trusted_runners: list[str] = Field(
        [],
        description="Runners, as `inspect` names them, whose reports you [vouch for](gate.md#blind-spots): they "
        "show every error and every test that did not run.",
    )
    projects: dict[str, list[str]] = Field(
        {},
        description="Each project with patterns for the ids or files of its tests. `*` stands for any text, and a "
        "leading `!` leaves tests out. With none, all tests are one project.",
    )

    @field_validator("projects", mode="before")
    @classmethod
    def _one_pattern_or_many(cls, projects: object) -> object:
        if not isinstance(projects, dict):
            return projects
        return {name: [patterns] if isinstance(patterns, str) else patterns for name, patterns in projects.items()}

    @field_validator("projects")
    @classmethod
    def _takes_tests_in(cls, projects: dict[str, list[str]]) -> dict[str, list[str]]:
        for name, patterns in projects.items():
            if not name.strip():
                raise ValueError("a project has no name")
            if not any(pattern and not pattern.startswith("!") for pattern in patterns):
                raise ValueError(f"{name} has no pattern that takes tests in. '*' takes them all")
        return projects


class RerunningSettings(BaseModel):
    rerun_command: str | None = Field(
        None, description="For `flakypipe test`, a [template](gate.md#another-runner) that runs only some tests."
    )
    rerun_flake_risk: float = Field(
        0.01, gt=0, lt=1, description="A failing test is rerun until a flake is less likely than this."
    )
    rerun_max_attempts: int = Field(
        20, ge=0, le=100, description="The most reruns of a test that keeps failing, alone and in order."
    )
    rerun_max_tests: int = Field(100, ge=1, description="If more tests than this need a rerun, the gate fails.")
    rerun_max_seconds: float | None = Field(
        None, gt=0, description="The time for all reruns. Default: 15 times the first run's, and at least 10 minutes."
    )
    rerun_known_flakes_in_order: bool = Field(
        False, description="Every rerun of a known flake is in its original order, and none is alone."
    )
    new_test_runs: int = Field(
        12, ge=0, le=100, description="How many more times new, edited and reached tests are run."
    )
    new_test_seconds: float = Field(120, ge=0, description="The time for those runs.")


_EVERYTHING = (
    *("*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml", "*.lock.json", "pylock*.toml", "go.sum", "go.mod"),
    *("requirements*.txt", "constraints*.txt", "conftest.py", "pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"),
    *("/.github/workflows/*", "/.github/actions/*", "/.circleci/*", "/.buildkite/*", "/.ci/*", "Jenkinsfile"),
    *(".gitlab-ci.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", ".travis.yml"),
)


class SelectingSettings(BaseModel):
    max_skip_days: float = Field(
        21, gt=0, description="A test skipped for this many days is overdue, and queues for a tenth of the budget."
    )
    select_everything_paths: list[str] = Field(
        list(_EVERYTHING),
        description="A change to one of these paths runs every test, whatever the budget. `*` stands for any text. "
        "A pattern matches in any folder, unless it starts with `/`.",
    )
    select_nothing_paths: list[str] = Field([], description="A change to one of these paths reaches no test.")
    dependencies_max_age_days: float = Field(
        14, gt=0, description="A test whose record of dependencies is older than this counts as reached by any change."
    )
    selection_history_runs: int = Field(
        500, ge=1, description="Selection learns from this many of the newest tested commits, and as many pre-merge."
    )
    backtest_runs: int = Field(2000, ge=1, description="The backtest replays this many of the newest tested commits.")
    backtest_budgets: list[Annotated[float, Field(ge=0, le=1)]] = Field(
        [0.05, 0.1, 0.25, 0.5, 0.75, 1], min_length=1, description="The shares of test time that the backtest tries."
    )
    backtest_recall: float = Field(
        0.85, gt=0, le=1, description="The share of breaking commits that the recommended budget must catch."
    )
    backtest_breaks: Literal["repeated", "judged"] = Field(
        "judged",
        description="What the backtest calls a break: two failures in a row after a pass, or the judge's breakages.",
    )


class ExportingSettings(BaseModel):
    dataset_out: str | None = Field(
        None, description="The folder or `s3://` prefix for the data set. Default: `private/datasets` in the warehouse."
    )
    dataset_profile: Literal["shareable", "internal"] = Field(
        "shareable", description="`internal` keeps real ids, times and counts, and has no author field."
    )
    dataset_keep_versions: int = Field(30, ge=1, description="How many versions to keep, the new one included.")
    dataset_gap_days: float = Field(
        7, gt=0, description="The gap between splits. A short history gets a fiftieth of its span instead."
    )
    dataset_negatives_per_positive: int = Field(
        20, ge=1, description="About how many negatives `test_breaks` samples for each positive."
    )
    dataset_min_authors: int = Field(
        5, ge=2, description="Of shareable commits that look alike, no person wrote more than one in this many."
    )
    dataset_commit_traits: bool = Field(
        True, description="If false, a shareable export keeps every commit and tells nothing of one but its split."
    )
    dataset_bots: list[Annotated[str, Field(pattern=f"^{PSEUDONYM_PATTERN}$")]] = Field(
        [], description="Pseudonyms of bots, beyond those that their addresses give away. They need no hiding."
    )


def _address_with(*fields: str) -> AfterValidator:
    def checked(template: str) -> str:
        template = template.strip()
        if not re.match(r"https?://[^/\s]", template, re.IGNORECASE):
            raise ValueError("must start with https:// or http://")
        known = [f"{{{field}}}" for field in fields]
        found = re.findall(r"\{[^{}]*\}", template)
        if not found or set(found).difference(known):
            raise ValueError(f"must hold {' or '.join(known)}, and nothing else in braces")
        return template

    return AfterValidator(checked)


class ReportingSettings(BaseModel):
    report_title: str = Field("Test health", description="The report's heading, such as the repository's name.")
    report_news_days: int = Field(7, ge=1, description="The report's first screen covers this many days.")
    report_max_tests: int = Field(
        1000, ge=1, le=10_000, description="The report lists at most this many tests; fewer if it would reach 5 MB."
    )
    codeowners: str | None = Field(None, description="The path or `s3://` address of a CODEOWNERS file.")
    run_url: Annotated[str, _address_with("run_id", "commit")] | None = Field(
        None, description="The address of a CI run, with `{run_id}` or `{commit}` in it."
    )
    commit_url: Annotated[str, _address_with("commit")] | None = Field(
        None, description="The address of a commit, with `{commit}` in it."
    )
    pull_request_url: Annotated[str, _address_with("number")] | None = Field(
        None, description="The address of a pull request, with `{number}` in it. Default: guessed from `commit_url`."
    )

    def commit_link(self, commit: str) -> str | None:
        return _filled(self.commit_url, commit=commit)

    def run_link(self, run_id: str, commit: str) -> str | None:
        return _filled(self.run_url, run_id=run_id, commit=commit)

    def pull_request_link(self, number: int | None) -> str | None:
        """Return a pull request's address. By default, derive it from `commit_url` in GitHub's or GitLab's form."""
        forge = re.fullmatch(r"(.*?)(/-)?/commit/\{commit\}", self.commit_url or "")
        usual = forge and f"{forge[1]}/{'-/merge_requests' if forge[2] else 'pull'}/{{number}}"
        return _filled(self.pull_request_url or usual, number=str(number or ""))


def _filled(template: str | None, **fields: str) -> str | None:
    """Return the filled template, or None if there is no template or a field that it needs is empty."""
    for name, value in fields.items():
        if template is None or (f"{{{name}}}" in template and not value):
            return None
        template = template.replace(f"{{{name}}}", quote(value))
    return template


# Apprise URLs are secret, because they hold the services' tokens.
_AppriseUrls = Annotated[list[SecretStr], BeforeValidator(lambda urls: [urls] if isinstance(urls, str) else urls)]


class NotifyingSettings(BaseModel):
    notify_to: Annotated[_AppriseUrls, NoDecode] = Field(
        [], description="Apprise URLs for the events that `notify_owners` does not route. The default for `--to`."
    )
    notify_owners: dict[str, _AppriseUrls] = Field(
        {}, description="Each owner in the CODEOWNERS file with the Apprise URLs that hear of its tests."
    )

    tickets_github: str | None = Field(
        None, pattern=r"^[\w-][\w.-]*/[\w.-]*\w$", description="The GitHub repository for `tickets`, as OWNER/REPO."
    )
    tickets_api_url: str | None = Field(None, pattern="^https?://", description="Its API, if not github.com's.")
    tickets_token: SecretStr | None = Field(
        None, description="A token that may write its issues. The command also takes `GITHUB_TOKEN`."
    )
    tickets_max: int = Field(10, ge=1, le=200, description="No issue is opened while this many are open.")
    tickets_label: str = Field(
        "flakypipe",
        pattern=r"^[\w:.-]{1,50}$",
        description="The label of the issues. Warehouses that share a repository need one each.",
    )

    @field_validator("notify_to", mode="before")
    @classmethod
    def _list_or_plain_text(cls, urls: object) -> object:
        if isinstance(urls, str):
            return json.loads(urls) if urls.lstrip().startswith("[") else urls.split()
        return urls
