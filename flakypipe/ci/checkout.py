"""Check out another commit outside the work tree. The user's repository is only read."""

import filecmp
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from flakypipe.ci.git import Repository
from flakypipe.core.edits import is_prose
from flakypipe.core.hashes import short
from flakypipe.errors import InputError

_DEPENDENCIES = re.compile(
    r"(?:^|/)(?:(?:requirements|constraints)[^/]*(?:/.*)?\.(?:txt|in)|pyproject\.toml|setup\.(?:py|cfg)|Pipfile|tox\.ini"
    r"|pylock.*|package\.json|[^/]*[.-]lock(?:\.\w+)?|environment\.ya?ml|Dockerfile[^/]*|[^/]*compose[^/]*\.ya?ml"
    r"|\.github/.*\.ya?ml|\.gitlab-ci\.yml|\.circleci/.*|Jenkinsfile)$"
)


class Checkout:
    def __init__(
        self, original: Path, commit: str, changed: Sequence[str], installed: Collection[Path], folder: Path
    ) -> None:
        """`changed` lists the paths where the work tree differs, and `installed` lists its dependency folders."""
        self.original, self.path, self.commit = original, folder / (original.name or "root"), commit
        self.changed_code = [path for path in changed if not is_prose(path)]
        self.node_modules = [path for path in installed if path.name == "node_modules"]
        self._changed, self._installed = [original / path for path in changed], installed
        kept = "|".join(re.escape(str(path)[len(str(original)) :]) for path in installed) or "(?!)"
        self._mention = re.compile(rf"(?<![\w./-]){re.escape(str(original))}(?![\w.-]|(?:{kept})(?![\w.-]))")

    @property
    def dependency_caveat(self) -> str:
        """Return a caveat if a dependency or CI file changed, since the base runs with the change's setup."""
        path = next(filter(_DEPENDENCIES.search, self.changed_code), "")
        return path and f"{path} has changed, and the base ran with what the job set up for the change"

    def reset(self, commit: str = "") -> None:
        """Create the checkout, or restore it to a clean state. It shares the repository's git objects."""
        self.commit = commit or self.commit
        if not self.path.exists():
            self.path.mkdir(parents=True)
            repository = Repository(self.original)
            git_folder = self.original / repository.try_run("rev-parse", "--git-common-dir")
            self._git("init", "--quiet", f"--object-format={repository.try_run('rev-parse', '--show-object-format')}")
            (self.path / ".git/objects/info/alternates").write_bytes(os.fsencode(git_folder / "objects"))
            if (git_folder / "shallow").exists():
                shutil.copy(git_folder / "shallow", self.path / ".git")
        self._git("-c", f"core.hooksPath={os.devnull}", "checkout", "--quiet", "--force", "--detach", self.commit)
        self._git("clean", "--quiet", "--force", "-dx", "--exclude=node_modules")

    def link_node_modules(self) -> None:
        """Link each package separately, so that a tool that empties node_modules removes only links."""
        for folder in self.node_modules:
            counterpart = self.path / folder.relative_to(self.original)
            if counterpart.parent.exists() and not counterpart.exists():
                counterpart.mkdir()
                for entry in folder.iterdir():
                    (counterpart / entry.name).symlink_to(entry)

    def tracked(self, pathspec: str) -> list[str]:
        return [path for path in self._git("ls-files", "-z", "--", pathspec).split("\0") if path]

    def file_with(self, pattern: str, pathspecs: Sequence[str]) -> str:
        """Return the first tracked file whose content matches the regular expression, or an empty string."""
        return self._git("grep", "-IlE", "-e", pattern, "--", *pathspecs, allowed_code=1).partition("\n")[0]

    def path_in_checkout(self, path: Path) -> Path | None:
        """Return the matching path in the checkout, or None if `path` is outside the work tree or in a dependency."""
        if not path.is_relative_to(self.original) or any(map(path.is_relative_to, self._installed)):
            return None
        return self.path / path.relative_to(self.original)

    def is_from_change(self, file: Path) -> bool:
        """Say whether the file is a changed file, a copy of one, or a work tree file that may be built from one."""
        if (file := file.resolve()).is_relative_to(self.path.resolve()) or not file.is_file():
            return False
        namesakes = (path for path in self._changed if path.name == file.name and path.is_file())
        # An empty file is not a copy, since every package may have an empty __init__.py.
        is_copy = file.stat().st_size > 0 and any(filecmp.cmp(path, file) for path in namesakes)
        counterpart = self.path_in_checkout(file)
        is_own = counterpart and self.changed_code and not (counterpart.is_file() and filecmp.cmp(counterpart, file))
        return bool(is_copy or is_own)

    def moved(self, text: str) -> str:
        """Return the text with each work tree path replaced by the matching path in the checkout."""
        return self._mention.sub(lambda _: str(self.path), text)

    def moved_back(self, text: str) -> str:
        return text.replace(str(self.path.resolve()), str(self.original)).replace(str(self.path), str(self.original))

    def moved_path(self, path: Path) -> Path:
        return Path(self.moved(str(path.absolute())))

    def moved_word(self, word: str, folder: Path) -> str:
        """Point a command's word at the checkout. An installed program like .venv/bin/pytest stays in the work tree."""
        path = (folder / word).absolute()
        return str(path) if any(map(path.is_relative_to, self._installed)) else self.moved(word)

    def moved_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        moved = {name: new for name, value in os.environ.items() if (new := self.moved(value)) != value}
        return moved | {name: self.moved(value) for name, value in variables.items()}

    def _git(self, *arguments: str, allowed_code: int = 0) -> str:
        # In a git hook, variables such as GIT_DIR would point these commands at the user's repository.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        where = [] if arguments[0] == "init" else ["--git-dir=.git", "--work-tree=."]
        done = subprocess.run(
            ["git", *where, *arguments], cwd=self.path, env=environment, capture_output=True, check=False
        )
        if done.returncode not in (0, allowed_code):
            said = done.stderr.decode(errors="replace").strip()
            raise InputError(f"git cannot check out {short(self.commit)}: {said}")
        return done.stdout.decode(errors="replace")
