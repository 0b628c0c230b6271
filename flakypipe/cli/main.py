"""Define the `flakypipe` command. A subcommand's module is imported only on demand, so that each starts fast."""

import io
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import current_thread, main_thread
from typing import Any

import click

from flakypipe.core.garbage import collect_less_often
from flakypipe.core.job_secrets import masking_secrets_of
from flakypipe.core.privacy import mask_text
from flakypipe.core.text import printable
from flakypipe.errors import FlakypipeError

_COMMANDS = {
    **{name: f"night:{name}" for name in ("run", "demo")},
    **{name: f"upkeep:{name}" for name in ("releases", "rollback", "recover", "clean", "pseudonym")},
    **{name: f"diagnosis:{name}" for name in ("diagnose", "verify", "bisect")},
    "ablate": "ablate:command",
    "backtest": "backtest:command",
    "dataset": "dataset:command",
    "dependencies": "dependencies:command",
    "explain": "explain:command",
    "import-github": "import_github:command",
    "inspect": "inspect:command",
    "mark": "mark:command",
    "notify": "notify:command",
    "report": "report:command",
    "select": "select:command",
    "table": "table:command",
    "test": "test:command",
    "tickets": "tickets:command",
    "triage": "triage:command",
    "upload": "upload:command",
    "upload-git": "upload_git:command",
}
_RUN_A_NIGHT = ("run", "demo")
_TAKE_ONLY_FILES = ("inspect", "dependencies")


_INTERRUPTED, _INTERRUPTED_EXIT_CODE = "Interrupted.", 130


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """Make Ctrl-C end the nightly run at once, with its threads and child processes.

    Spark would turn KeyboardInterrupt into tracebacks. No cleanup is needed: a run may be killed at any point.
    """
    import psutil

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        with suppress(OSError):
            os.write(terminal, f"{_INTERRUPTED}\n".encode())
        children = psutil.Process().children(recursive=True)
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for child in children:
                with suppress(psutil.Error):
                    end(child)
            children = psutil.wait_procs(children, timeout=2)[1]
        os._exit(_INTERRUPTED_EXIT_CODE)

    if current_thread() is not main_thread():
        yield
        return
    terminal = os.dup(2)  # Standard error is redirected while the JVM starts.
    earlier = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
        os.close(terminal)


class Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        collect_less_often()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # On Windows a pipe or a file gets a code page, which cannot hold every test's name.
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        # On Windows click would expand quoted wildcards too, such as those of --reports and of the test command.
        expands = any(word in _TAKE_ONLY_FILES for word in sys.argv[1:2])
        return super().main(*arguments, **options, windows_expand_args=expands)

    def list_commands(self, ctx: click.Context) -> list[str]:  # noqa: ARG002
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:  # noqa: ARG002
        return pkgutil.resolve_name(f"flakypipe.cli.commands.{_COMMANDS[cmd_name]}") if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _RUN_A_NIGHT:
            ctx.with_resource(stopping_at_once())
        elif args[0] != "recover":  # What is stored in a warehouse must not depend on the environment.
            ctx.with_resource(masking_secrets_of(os.environ))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()  # A closed pipe or a full disk must show here, and not as Python exits.
        except KeyboardInterrupt:
            click.echo(_INTERRUPTED, err=True)
            ctx.exit(_INTERRUPTED_EXIT_CODE)
        except BrokenPipeError:
            raise  # click ends quietly.
        except UnicodeError as error:
            message = f"A flag, a variable or a file holds text that is not {getattr(error, 'encoding', 'Unicode')}."
        except OSError as error:
            message = f"Cannot use {error.filename or 'a file'}: {error.strerror or error}."
        except ModuleNotFoundError as error:
            message = (
                f"This command needs {error.name}, which the client lacks. Install all of flakypipe, with "
                "`pip install .` in a clone of it."
            )
        except FlakypipeError as error:
            message = str(error)
        raise click.ClickException("\n".join(map(printable, mask_text(message).split("\n"))))


def _version(context: click.Context, _parameter: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import distributions  # This module is slow to import.

        installed = (each for name in ("flakypipe", "flakypipe-client") for each in distributions(name=name))
        click.echo(f"flakypipe, version {next(installed).version}")
        context.exit()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_version, help="Show the version and exit."
)
def main() -> None:
    """Tell flaky tests from real breakages, from CI history alone."""
