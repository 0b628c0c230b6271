"""Define `flakypipe test`."""

import os
import tempfile
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flakypipe.cli.commands.select import BUDGET_HELP, split_option
from flakypipe.cli.commands.triage import changed_option, expect_reports_option, triage_format_option
from flakypipe.cli.commands.upload import run_options, send
from flakypipe.cli.options import as_of_option, config_option, reports_option, rerun_command_option, warehouse_option
from flakypipe.cli.output import notice, warn
from flakypipe.errors import ConfigError, InputError, StorageError

if TYPE_CHECKING:
    from flakypipe.ci.change import Change
    from flakypipe.config import Settings
    from flakypipe.runners.runner import Runner


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@reports_option
@click.option("--source", "--to", metavar="SOURCE", help="Where to upload, and to look for marks and today's breaks.")
@warehouse_option
@rerun_command_option
@click.option("--budget", help=f"Run only a selection. {BUDGET_HELP}")
@split_option
@run_options
@changed_option
@expect_reports_option
@triage_format_option
@click.option("--github", is_flag=True, help="Write the job summary, annotations and the pull request's comment.")
@as_of_option
@config_option
def command(
    words: tuple[str, ...],
    reports: tuple[str, ...],
    source: str | None,
    warehouse: str | None,
    rerun_command: str | None,
    budget: str | None,
    split: str | None,
    missing_as: str | None,
    strict: bool,
    changed: tuple[str, ...],
    expect_reports: int | None,
    output_format: str,
    github: bool,
    as_of: date | None,
    config: Path | None,
    **stated: Any,
) -> None:
    """Run the tests, rerun what failed, upload every attempt, and exit with 0 only if the change is not at fault.

    It works with no source and no tables. With them, it knows how many reruns each test needs, and what is muted or
    already broken on main.
    """
    from flakypipe.ci.change import find_change
    from flakypipe.ci.git import Repository
    from flakypipe.ci.upload.sending import store_diagnoses
    from flakypipe.ci.upload.work_tree import look_at_work_tree
    from flakypipe.cli.triage_output import RENDERERS
    from flakypipe.config import load_settings
    from flakypipe.experiments.process import Launcher
    from flakypipe.experiments.running import Experiments
    from flakypipe.gate.history import History
    from flakypipe.gate.rerun import Gate
    from flakypipe.runners import runner_for
    from flakypipe.storage import open_store

    token = os.environ.pop("FLAKYPIPE_GITHUB_TOKEN", "")  # The tests do not need the token.
    settings = load_settings(
        config, warehouse=warehouse or None, source=source or None, rerun_command=rerun_command or None
    )
    store = open_store(settings.source) if settings.source else None
    # The work tree is inspected now, before the tests can change it.
    before = look_at_work_tree(repository := Repository(Path.cwd()))
    change = find_change(repository, os.environ, settings.main_branch, stated["base"].strip(), changed)
    if change.paths is not None:
        change = replace(change, paths=list(dict.fromkeys([*change.paths, *before.edits])))
    day = as_of or datetime.now(UTC).date()
    history = History(settings, day, lambda: change, can_run=True)
    launcher, variant = Launcher(keeps_stdout_clear=output_format != "text"), stated["variant"].strip()
    with tempfile.TemporaryDirectory(prefix="fp", ignore_cleanup_errors=True) as folder:
        runner = runner_for(words, Path(folder), reports, settings.rerun_command)
        left_out = _select(runner, budget, split, settings, day, change, variant) if budget or split else set()
        experiments = Experiments(runner, launcher, reports, settings, variant, change)
        gate = Gate(experiments, history, variant, lambda text: click.echo(text, err=True))
        result = gate.run(expect_reports, left_out)
        for text in result.notices:
            notice(text)
        click.echo(RENDERERS[output_format](result))
        try:
            if store:
                run = send(store, gate.files, stated, settings.main_branch, missing_as, strict, before=before)
                store_diagnoses(settings, gate.order_diagnoses(result, run.commit, run.run_id), warn)
        except (InputError, StorageError) as error:
            if strict:
                raise
            warn(f"Nothing was uploaded. {error}")
    if github:
        from flakypipe.cli.github import publish

        job = " ".join(filter(None, [stated["job"] or os.environ.get("GITHUB_JOB"), variant, stated["shard"]]))
        publish(result, job, token, os.environ)
    if launcher.signal or not result.is_passed:
        raise click.exceptions.Exit(128 + launcher.signal if launcher.signal else 1)


def _select(
    runner: "Runner",
    budget: str | None,
    split: str | None,
    settings: "Settings",
    day: date,
    change: "Change",
    variant: str,
) -> set[str]:
    """Return the ids of the tests that the runner will leave out."""
    from flakypipe.ci.git import Repository
    from flakypipe.ci.select.choosing import Request
    from flakypipe.ci.select.result import Split
    from flakypipe.ci.select.selecting import select, select_shard
    from flakypipe.ranking.budget import Budget

    allowed = Budget.parse(budget or "100%")
    if budget and change.paths is None:
        notice("flakypipe: Run everything: the changed paths are unknown. Fetch more history, or give --changed.")
        allowed = Budget()
    request = Request(allowed, day, settings.max_skip_days, change.paths or (), variant=variant or None)
    since = change.line[0] if change.line and Repository(Path()).commit(change.line[0]) else None
    if split:
        selection = select_shard(settings, request, since, Split.parse(split), takes_first_release=False)
    elif change.paths is None:
        return set()
    else:
        selection = select(settings, request, since).with_a_pick()
    if (selection.skipped or split) and not runner.skip(selection):
        if split:
            raise ConfigError(
                "This command has its own shard or list of tests, or takes no --budget, so it is not split."
            )
        notice("flakypipe: Run everything: this runner takes no list of tests to skip.")
        return set()
    for text in selection.notices:
        notice(f"flakypipe: {text}")
    left_out = selection.split.shard_of if selection.split and runner.has_own_shards else ()
    return {*left_out, *(test.test_id for test in selection.of_shard().skipped)}
