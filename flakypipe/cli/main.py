"""The `flakypipe` command. Each subcommand is the function `command` in the module of its name under commands/."""

import importlib
import pkgutil
from typing import Any

import click

from flakypipe.cli import commands
from flakypipe.errors import FlakypipeError
from flakypipe.model.privacy import mask_addresses
from flakypipe.model.text import printable


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:  # noqa: ARG002
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FlakypipeError as error:
            lines = mask_addresses(str(error)).split("\n")
            raise click.ClickException("\n".join(map(printable, lines))) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="flakypipe")
def main() -> None:
    """Tell flaky tests from real breakages, from CI history alone."""
