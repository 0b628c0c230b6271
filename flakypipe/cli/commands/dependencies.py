"""Define `flakypipe dependencies`."""

from functools import cache
from pathlib import Path
from typing import BinaryIO

import click

from flakypipe.cli.output import print_rows
from flakypipe.core.text import decode
from flakypipe.errors import InputError


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.File("rb", lazy=True), metavar="FILE...")
def command(files: tuple[BinaryIO, ...]) -> None:
    """Print a table of dependencies, for `upload` to send, from what another tool wrote.

    FILE is the output of `go list -deps -test -json`, or LCOV with a TN: line for each test; - is standard input.
    Run it in the folder where the tool ran.
    """
    from flakypipe.ci.git import Repository
    from flakypipe.readers.dependencies import read_dependencies

    root = Repository(Path()).root.resolve()

    @cache
    def in_repository(file: Path) -> str:
        real = Path() if "\0" in str(file) else file.resolve()
        return real.relative_to(root).as_posix() if real.is_relative_to(root) else ""

    pairs = set()
    for file in files:
        try:
            with file:
                pairs |= read_dependencies(decode(file.read() or b"\n"), in_repository)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
    print_rows(("test_id", "path"), ({"test_id": name, "path": path} for name, path in sorted(pairs)), "csv")
