"""Define `flakypipe diagnose`, `verify` and `bisect`."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flakypipe.cli.options import (
    combined,
    config_option,
    reports_option,
    rerun_command_option,
    text_or_json_option,
    variant_option,
    warehouse_option,
)
from flakypipe.cli.output import notice, print_json
from flakypipe.core.diagnoses import Kind, StoredDiagnosis
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import printable
from flakypipe.errors import ConfigError, InputError

if TYPE_CHECKING:
    from flakypipe.diagnosis.trials import Trials

_shared_options = combined(
    click.argument("test", metavar="TEST"),
    click.argument("words", nargs=-1, required=True, metavar="-- COMMAND..."),
    reports_option,
    click.option("--time-limit", default="30m", show_default=True, help="When to stop, with the best answer so far."),
    text_or_json_option,
    click.option("--source", "--to", metavar="SOURCE", help="Where to send what is found, for the night to remember."),
    variant_option,
    rerun_command_option,
    warehouse_option,
    config_option,
)
_SUSPECTS_SHOWN = 5


class _Task:
    """A task holds the setup and the steps that `diagnose`, `verify` and `bisect` share."""

    def __init__(self, *, needs_source: bool = False, **options: Any) -> None:
        from flakypipe.ci.git import Repository
        from flakypipe.ci.marking import stored_id
        from flakypipe.config import load_settings
        from flakypipe.diagnosis.diagnose import Hints
        from flakypipe.diagnosis.hints import from_tables, hints_for
        from flakypipe.ranking.budget import parse_duration

        named = {name: options[name] or None for name in ("warehouse", "source", "rerun_command")}
        self.options, self.repository = options, Repository(Path.cwd())
        self.settings = settings = load_settings(options["config"], **named)
        if needs_source and not settings.source:
            raise ConfigError("--record needs --source, FLAKYPIPE_SOURCE or the setting source.")
        if not (seconds := parse_duration(options["time_limit"])):
            raise ConfigError("Give --time-limit as a duration, such as 90s or 1h30m.")
        self.seconds, self.stored_id = seconds, stored_id(options["test"], settings, lambda _text: None)
        self.hints = from_tables(settings, lambda tables: hints_for(self.stored_id, tables, settings), Hints(), notice)

    def commit(self, revision: str) -> str:
        if not (found := self.repository.commit(revision)):
            raise InputError(f"This clone has no commit {revision}. If it is shallow, fetch more of it.")
        return found

    @contextmanager
    def trials(self, base: str = "") -> Iterator["Trials"]:
        from flakypipe.ci.change import Change
        from flakypipe.diagnosis.trials import Trials
        from flakypipe.experiments.process import Launcher
        from flakypipe.experiments.running import Experiments
        from flakypipe.runners import runner_for

        words, reports, variant = (self.options[name] for name in ("words", "reports", "variant"))
        with tempfile.TemporaryDirectory(prefix="fp", ignore_cleanup_errors=True) as folder:
            runner = runner_for(words, Path(folder), reports, self.settings.rerun_command)
            self.launcher = Launcher(keeps_stdout_clear=True)
            experiments = Experiments(runner, self.launcher, reports, self.settings, variant, Change([base], ()))
            with experiments.guarding_files():
                yield Trials(experiments, self.options["test"], self.seconds, notice)
            for text in experiments.notices:
                notice(text)

    def remember(self, trials: "Trials", commit: str, kind: str, summary: str, tests: Sequence[str] = ()) -> None:
        from flakypipe.ci.upload.sending import store_diagnoses

        found = StoredDiagnosis(
            test_id=trials.test_id,
            variant=self.options["variant"].strip(),
            commit=commit,
            found_at=datetime.now(UTC),
            found_by=click.get_current_context().command.name or "",
            kind=kind,
            tests="\n".join(tests),
            summary=summary,
        )
        store_diagnoses(self.settings, [found], notice)

    def mark(self, kind: str, test_id: str, reason: str, commit: str | None = None) -> None:
        from flakypipe.ci.marking import store_mark
        from flakypipe.ci.upload.sending import open_source
        from flakypipe.core.marks import Mark

        variant = self.options["variant"].strip() or None
        mark = Mark(
            kind=kind, test_id=test_id, variant=variant, commit=commit, reason=reason, marked_at=datetime.now(UTC)
        )
        store_mark(open_source(self.settings), mark)
        notice(f"Recorded the mark {kind}.")

    def finish(self, answer: dict[str, Any], lines: Sequence[str], *, is_success: bool) -> None:
        if not answer["is_complete"]:
            notice("This stopped early, so the answer is the best so far. See --time-limit.")
        if self.options["output_format"] == "json":
            print_json(answer)
        else:
            click.echo("\n".join(map(printable, lines)))
        if self.launcher.signal or not is_success:
            raise click.exceptions.Exit(128 + self.launcher.signal if self.launcher.signal else 1)


@click.command()
@_shared_options
def diagnose(**options: Any) -> None:
    """Say why TEST is flaky, and give a line that shows it.

    COMMAND runs the suite, or any part of it that holds the test. Your files are left as they were.
    """
    from flakypipe.diagnosis.diagnose import Diagnoser, Diagnosis
    from flakypipe.diagnosis.trials import OutOfTime
    from flakypipe.diagnosis.wording import described

    task = _Task(**options)
    with task.trials() as trials:
        try:
            diagnosis = Diagnoser(trials, task.hints).diagnose(trials.start())
        except OutOfTime:
            diagnosis = Diagnosis(is_complete=False)
        answer = described(diagnosis, trials)
    answer["message"] = mask_text(answer["message"])
    if diagnosis.is_complete:
        task.remember(trials, task.repository.commit("HEAD"), diagnosis.kind, answer["summary"], diagnosis.tests)
    lines = [f"{trials.runner.own_id(trials.test_id)}: {diagnosis.kind}", answer["summary"]]
    lines += ["To see it fail:", f"  {answer['reproduce']}"] * bool(answer["reproduce"])
    lines += [f"This runner does not allow: {', '.join(answer['not_tried'])}."] * bool(answer["not_tried"])
    task.finish(answer, lines, is_success=True)


@click.command()
@_shared_options
@click.option("--base", required=True, metavar="REF", help="The branch or commit that still has the flake.")
@click.option("--record", is_flag=True, help="If it is fixed, mark it so.")
def verify(base: str, record: bool, **options: Any) -> None:
    """Show that the work tree has fixed TEST, and exit with 0 only then.

    The flake is first reproduced at the base, in a checkout of its own.
    """
    from flakypipe.diagnosis.verify import verify as compare
    from flakypipe.diagnosis.wording import summary_of

    task = _Task(needs_source=record, **options)
    head, named = task.commit("HEAD"), task.commit(base)
    with task.trials(start := task.repository.merge_base(named, head) or named) as trials:
        verdict = compare(trials, start, task.hints)
    cause = verdict.diagnosis and summary_of(verdict.diagnosis, trials)
    answer = vars(verdict) | {"test_id": trials.test_id, "diagnosis": cause, "runs": trials.runs}
    if verdict.is_fixed:
        task.remember(trials, head, Kind.FIXED, f"A fix was verified. {verdict.summary}")
        if record:
            task.mark("fixed", trials.test_id, f"Verified. {verdict.summary}")
    lines = ["Fixed." if verdict.is_fixed else "Not shown to be fixed.", verdict.summary]
    lines += [f"At the base: {cause}"] * bool(cause)
    lines += [f"Without a fix, the chance of that is {verdict.chance_if_unfixed:.2%}."] * verdict.is_fixed
    task.finish(answer, lines, is_success=verdict.is_fixed)


@click.command()
@_shared_options
@click.option(
    "--good", metavar="REF", help="A commit without the failure. Default: the one before the tables' suspects."
)
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A later commit with it.")
@click.option("--record", is_flag=True, help="Mark the commit that is found as the culprit.")
def bisect(good: str | None, bad: str, record: bool, **options: Any) -> None:
    """Find the commit that broke TEST or made it flaky, and exit with 0 only if one is found.

    Commits are tried in a checkout of their own, so your branch and your edits stay as they are.
    """
    from flakypipe.diagnosis.bisection import bisect as search
    from flakypipe.diagnosis.hints import from_tables, suspects_of

    task = _Task(needs_source=record, **options)
    suspected = from_tables(
        task.settings, lambda tables: suspects_of(task.stored_id, tables), dict[str, float](), notice
    )
    line = task.repository.run("rev-list", "--first-parent", task.commit(bad), "--").split()
    if not good and suspected.keys().isdisjoint(line[:-1]):
        raise ConfigError("The tables name no suspect among these commits, so give --good.")
    start = task.commit(good) if good else line[1 + max(at for at, it in enumerate(line[:-1]) if it in suspected)]
    later = task.repository.run("rev-list", "--first-parent", "--reverse", f"{start}..{line[0]}", "--").split()
    if not later or task.repository.merge_base(start, line[0]) != start:
        raise InputError("The good commit must be an ancestor of the bad one.")
    with task.trials(start) as trials:
        found = search(trials, [start, *later], suspected, task.hints)
    suspects = [{"commit": commit, "blame": blame} for commit, blame in found.suspects]
    if found.culprit:
        task.remember(trials, found.culprit, Kind.BISECTED, found.summary)
        if record:
            task.mark("culprit", trials.test_id, "Found by bisection.", found.culprit)
    lines = [
        f"  {blame:4.0%} {task.repository.try_run('show', '--no-patch', '--format=%h %s', commit, '--')}"
        for commit, blame in found.suspects[:_SUSPECTS_SHOWN]
    ]
    answer = vars(found) | {"test_id": trials.test_id, "suspects": suspects, "runs": trials.runs}
    task.finish(answer, [found.summary, *lines], is_success=bool(found.culprit))
