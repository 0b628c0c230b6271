"""Turns the inputs of action.yml into a call of `flakypipe test`."""

import os
import re
import shlex
import sys

from flakypipe.cli.main import main

_SHELL_ONLY = re.compile(r"&&?|\|\|?|;|\d?>>?(?:&\d)?|<")


def _words(name: str) -> list[str]:
    text = os.environ.get(f"INPUT_{name.upper()}", "").replace("\\\n", " ").strip()
    try:
        words = shlex.split(text)
    except ValueError as error:
        sys.exit(f"The input {name} cannot be split into words: {error}.")
    has_lines = text.count("\n") > sum(word.count("\n") for word in words)
    if name == "run" and (has_lines or any(map(_SHELL_ONLY.fullmatch, words))):
        sys.exit("The input run is one command, and no shell reads it. Put several in a script, and name that.")
    return words


if __name__ == "__main__":
    lines = {
        name: os.environ.get(f"INPUT_{name.upper()}", "") for name in ("reports", "source", "warehouse", "variant")
    }
    flags = [f"--{name}={line.strip()}" for name, text in lines.items() for line in text.splitlines() if line.strip()]
    main(
        ["test", "--github", "--missing-as=INTERNAL_ERROR", *flags, *_words("flags"), "--", *_words("run")], "flakypipe"
    )
