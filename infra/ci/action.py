"""Prepare the clone, and turn the inputs of action.yml into a call of `flakypipe test`."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from flakypipe.ci.git import Repository
from flakypipe.ci.systems import detect_job
from flakypipe.cli.main import main
from flakypipe.cli.output import notice
from flakypipe.errors import InputError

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


def _restore_library_path() -> None:
    """The client's Python has started. The tests must not load its libpython in place of their own."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    if libraries := os.environ.pop("JOB_LIBRARIES", ""):
        os.environ["LD_LIBRARY_PATH"] = libraries


def _trust_workspace() -> None:
    """In a container job another user owns the checkout. The job is about to run that code anyway."""
    with suppress(OSError):  # There is no git.
        refusal = subprocess.run(["git", "rev-parse"], capture_output=True, check=False).stderr
        workspace, here = Path(os.environ["GITHUB_WORKSPACE"]).resolve(), Path.cwd()
        root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
        if b"safe.directory" in refusal and root and root.is_relative_to(workspace):
            # Before version 2.38, git takes this setting from a file only.
            subprocess.run(["git", "config", "--global", "--add", "safe.directory", root.as_posix()], check=False)


def _fetch_history() -> None:
    """By default actions/checkout fetches one commit, which hides the base and how long a test has been broken."""
    repository, request = Repository(Path.cwd()), detect_job(os.environ).pull_request
    try:
        repository.deepen([repository.commit("HEAD"), request.base_commit if request else ""])
    except InputError as error:
        notice(f"flakypipe: The history could not be fetched. {error}")


if __name__ == "__main__":
    lines = {
        name: os.environ.get(f"INPUT_{name.upper()}", "") for name in ("reports", "source", "warehouse", "variant")
    }
    flags = [f"--{name}={line.strip()}" for name, text in lines.items() for line in text.splitlines() if line.strip()]
    arguments = ["test", "--github", "--missing-as=INTERNAL_ERROR", *flags, *_words("flags"), "--", *_words("run")]
    _restore_library_path()
    _trust_workspace()
    _fetch_history()
    main(arguments, "flakypipe")
