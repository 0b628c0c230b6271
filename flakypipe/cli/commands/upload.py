"""flakypipe upload"""

import os
from datetime import UTC, datetime
from pathlib import Path

import click

from flakypipe.cli.options import config_option
from flakypipe.cli.output import notice
from flakypipe.core.outcomes import Outcome
from flakypipe.core.text import counted
from flakypipe.errors import InputError

to_option = click.option("--to", metavar="SOURCE", help="The folder or s3:// prefix that the nightly run reads.")
strict_option = click.option("--strict", is_flag=True, help="Fail when the source cannot be written. Default: warn.")

_DEATHS = [Outcome.INTERNAL_ERROR, Outcome.ABORTED_BY_TOOL, Outcome.FAILED_TO_BUILD, Outcome.PENDING]


def warn(text: str) -> None:
    notice(f"Warning: {text}")


def _time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise click.BadParameter("write it as 2026-03-01T14:30:00Z") from None
    return time.replace(tzinfo=UTC) if time and not time.tzinfo else time


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@to_option
@click.option("--commit", default="", metavar="ID", help="The commit that was tested.")
@click.option("--branch", default="", help="The branch that ran the tests.")
@click.option("--run-id", default="", help="The CI run.")
@click.option("--attempt", type=click.IntRange(0, 10**9), help="The attempt of the run, from 1.")
@click.option("--job", default="", help="A name that no other job of the run has.")
@click.option("--shard", default="", help="The shard within the job.")
@click.option("--variant", default="", envvar="FLAKYPIPE_VARIANT", help="The platform or configuration.")
@click.option("--base", default="", metavar="REF", help="For a pull request, the branch or commit it merges into.")
@click.option("--time", callback=_time, metavar="TIME", help="When the tests ran, for old reports.")
@click.option(
    "--missing-as",
    type=click.Choice([outcome.value for outcome in _DEATHS], case_sensitive=False),
    help="If there is no report, record that the job died, with this outcome. Default: fail.",
)
@strict_option
@config_option
def command(
    files: tuple[str, ...],
    to: str | None,
    attempt: int | None,
    time: datetime | None,
    missing_as: str | None,
    strict: bool,
    config: Path | None,
    **stated: str,
) -> None:
    """Send one CI job's test reports to the source.

    FILE is a report, an archive of reports, a folder or a wildcard. The commit, branch, run and job come from
    the CI system's variables, else from git. Repeating an upload adds nothing.
    """
    from flakypipe.ci.git import Repository
    from flakypipe.ci.run_facts import Given, describe_run
    from flakypipe.ci.systems import detect_job
    from flakypipe.ci.upload.runs import as_its_own_job, store_run, with_no_report, with_reports
    from flakypipe.ci.upload.sending import open_source, sparing_the_build
    from flakypipe.config import load_settings
    from flakypipe.readers.reports.files import find_reports

    settings = load_settings(config, source=to or None)
    store = open_source(settings)
    reports = find_reports(files, warn)
    if not reports and not missing_as:
        raise InputError("There is no test report to upload. To record a job that died without one, add --missing-as.")

    given = Given(attempt=attempt, time=time, **{name: text.strip() for name, text in stated.items()})
    ci, repository = detect_job(os.environ), Repository(Path.cwd())
    run = describe_run(given, ci, repository, settings.main_branch, datetime.now(UTC), warn)
    run.lineage = repository.lineage(run.commit)
    run = with_no_report(run, Outcome(missing_as)) if missing_as and not reports else with_reports(run, reports)
    if run.run_id and not given.job and not ci.is_job_name_unique:
        run = as_its_own_job(run)

    what = counted(len(reports), "report") if reports else f"a job with no report ({missing_as})"
    facts = {"commit": run.commit[:12], "branch": run.branch, "run": run.run_id, "variant": run.variant}
    described = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
    with sparing_the_build(strict, warn):
        if store_run(store, run, reports):
            notice(f"Uploaded {what} to {store.uri}: {described}.")
        else:
            notice(f"{store.uri} already has this upload: {described}.")
