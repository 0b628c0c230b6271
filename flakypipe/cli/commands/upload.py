"""Define `flakypipe upload`."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flakypipe.cli.options import combined, config_option, strict_option, to_option, variant_option
from flakypipe.cli.output import notice, warn
from flakypipe.core.job_secrets import masking_secrets_of, name_without_job_secrets
from flakypipe.core.outcomes import Outcome
from flakypipe.core.text import counted
from flakypipe.errors import InputError

if TYPE_CHECKING:
    from flakypipe.ci.upload.work_tree import WorkTree
    from flakypipe.readers.reports.files import ReportFile
    from flakypipe.readers.uploads.manifest import RunManifest
    from flakypipe.storage import Store

_IF_IT_DIED = "To record a job that died without a report, add --missing-as."
_MAY_HOLD_SECRETS = ("job", "shard", "variant")
_OUTCOMES_OF_A_DEAD_JOB = [Outcome.INTERNAL_ERROR, Outcome.ABORTED_BY_TOOL, Outcome.FAILED_TO_BUILD, Outcome.PENDING]


def _time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise click.BadParameter("write it as 2026-03-01T14:30:00Z") from None
    return time.replace(tzinfo=UTC) if time and not time.tzinfo else time


# These give `missing_as`, `strict`, and the facts that `send` takes as `stated`.
run_options = combined(
    click.option("--commit", default="", metavar="ID", help="The commit that was tested."),
    click.option("--branch", default="", help="The branch that ran the tests."),
    click.option("--run-id", default="", help="The CI run."),
    click.option("--attempt", type=click.IntRange(0, 10**9), help="The attempt of the run, from 1."),
    click.option("--job", default="", help="A name that no other job of the run has."),
    click.option("--shard", default="", help="The shard within the job."),
    variant_option,
    click.option("--base", default="", metavar="REF", help="For a pull request, the branch or commit it merges into."),
    click.option("--time", callback=_time, metavar="TIME", help="When the tests ran, for old reports."),
    click.option(
        "--missing-as",
        type=click.Choice([outcome.value for outcome in _OUTCOMES_OF_A_DEAD_JOB], case_sensitive=False),
        help="If there is no report, record that the job died, with this outcome. Default: fail.",
    ),
    strict_option,
)


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@to_option
@run_options
@config_option
def command(
    files: tuple[str, ...], to: str | None, missing_as: str | None, strict: bool, config: Path | None, **stated: Any
) -> None:
    """Send one CI job's test reports, and any table of dependencies, to the source.

    FILE is a report, such a table, an archive of reports, a folder or a wildcard. The commit, branch, run and job
    come from the CI system's variables, else from git. Repeating an upload adds nothing.
    """
    from flakypipe.ci.upload.sending import open_source
    from flakypipe.config import load_settings
    from flakypipe.readers.reports.files import find_reports

    settings = load_settings(config, source=to or None)
    store, tables = open_source(settings), set[Path]()

    def lists_dependencies(file: Path) -> bool:
        from flakypipe.readers.dependencies import is_dependency_table  # This module is slow to import.

        if is_dependency_table(file):
            tables.add(file)
        return file in tables

    refused: list[str] = []
    found = find_reports(files, warn, lists_dependencies, refused.append)
    dependencies = [file for file in found if file.path in tables]
    reports = [file for file in found if file.path not in tables and _is_readable(file, refused.append)]
    if reports or dependencies or missing_as or not refused:
        send(store, reports, stated, settings.main_branch, missing_as, strict, dependencies)
    # A job that died may leave a damaged report, and --missing-as has just recorded that.
    if refused and (reports or not missing_as):
        raise InputError(" ".join(refused) + f" {_IF_IT_DIED}" * (not reports))


def _is_readable(file: "ReportFile", refuse: Callable[[str], None]) -> bool:
    """Say whether the report is at least partly readable, or the night would reject it long after this job passed."""
    from flakypipe.readers.reports import read_reports

    try:
        reports = list(read_reports(file.path, file.name))
        if all(report.problem and not report.cases for report in reports):
            raise InputError(reports[0].problem)
    except InputError as error:
        refuse(f"{file.name} is left out: {error}")
        return False
    return True


def send(
    store: "Store",
    reports: Sequence["ReportFile"],
    stated: Mapping[str, Any],
    main_branch: str,
    missing_as: str | None,
    strict: bool,
    dependencies: Sequence["ReportFile"] = (),
    before: "WorkTree | None" = None,
) -> "RunManifest":
    """Upload a job's reports and dependency tables with its secrets masked, and return the run's manifest.

    `before` is the work tree as the tests found it. Without it, files that the tests rewrote count as edits.
    """
    from flakypipe.ci.git import Repository
    from flakypipe.ci.run_facts import Given, describe_run
    from flakypipe.ci.systems import detect_job
    from flakypipe.ci.upload.masking import masked_copy
    from flakypipe.ci.upload.runs import as_its_own_job, store_dependencies, store_run, with_no_report, with_reports
    from flakypipe.ci.upload.sending import warn_on_storage_error
    from flakypipe.ci.upload.work_tree import as_tested

    if not (reports or missing_as or dependencies):
        raise InputError(f"There is no test report to upload. {_IF_IT_DIED}")
    facts: dict[str, Any] = {name: fact.strip() if isinstance(fact, str) else fact for name, fact in stated.items()}
    given, ci, repository = Given(**facts), detect_job(os.environ), Repository(Path.cwd())
    run = describe_run(given, ci, repository, main_branch, datetime.now(UTC), warn)
    run.lineage = repository.lineage(run.commit)
    run = as_tested(run, ci, repository, before, [file.path for file in (*reports, *dependencies)], notice)
    named = {"commit": run.commit[:12], "branch": run.branch, "run": run.run_id, "variant": run.variant}
    described = ", ".join(f"{name} {value}" for name, value in named.items() if value)

    def announce(is_new: bool, what: str) -> None:
        notice(
            f"Uploaded {what} to {store.uri}: {described}."
            if is_new
            else f"{store.uri} already has this upload: {described}."
        )

    with masking_secrets_of(os.environ) as secrets, tempfile.TemporaryDirectory() as folder:
        copies = (Path(folder, str(number)) for number in count())
        reports, dependencies = (
            [masked_copy(file, secrets, next(copies), warn) for file in files] for files in (reports, dependencies)
        )
        # A matrix job is named after its variables, which may hold secrets.
        run = run.model_copy(update={name: name_without_job_secrets(getattr(run, name)) for name in _MAY_HOLD_SECRETS})
        job = with_no_report(run, Outcome(missing_as)) if missing_as and not reports else with_reports(run, reports)
        if run.run_id and not given.job and not ci.is_job_name_unique:
            job = as_its_own_job(job)
        with warn_on_storage_error(strict, warn):
            if reports or missing_as:
                what = counted(len(reports), "report") if reports else f"a job with no report ({missing_as})"
                announce(store_run(store, job, reports), what)
            if dependencies:
                what = f"{counted(len(dependencies), 'table')} of dependencies"
                announce(store_dependencies(store, run, dependencies), what)
    return run
