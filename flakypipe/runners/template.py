"""Run some tests with the user's own rerun command."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from flakypipe.core.identity import split_id
from flakypipe.errors import ConfigError
from flakypipe.readers.reports import Case
from flakypipe.runners.pytest import Script
from flakypipe.runners.runner import SHELLS, Invocation, program_of

_FIELD = re.compile(r"\{(id|name|group|file|pattern)\}")


class Template(Script):
    """This runner fills in the user's command, and repeats each word that holds a field once for each test."""

    def __init__(self, words: Sequence[str], folder: Path, template: str) -> None:
        super().__init__(words, folder)
        self.can_be_trusted = self.can_run_alone = True
        try:
            self._template = shlex.split(template)
        except ValueError as error:
            raise ConfigError(f"The rerun command cannot be split into words: {error}.") from None
        filled = [at for at, word in enumerate(self._template) if _FIELD.search(word)]
        if not filled or not filled[0]:
            raise ConfigError("The rerun command needs an argument with {id}, {name}, {group}, {file} or {pattern}.")
        has_shell = any(SHELLS.fullmatch(program_of(word)) for word in self._template)
        if has_shell and any(re.fullmatch(r"(?i)[-/](?:[a-z]*c|command)", self._template[at - 1]) for at in filled):
            raise ConfigError("""A test's name must not become shell code. Write: sh -c 'runner "$@"' sh {id}""")

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        names = [split_id(test.test_id)[1] or test.test_id for test in tests]
        fields = [
            {"id": test.test_id, "name": name, "group": split_id(test.test_id)[0], "file": test.file}
            for test, name in zip(tests, names, strict=True)
        ]
        pattern = f"^({'|'.join(map(re.escape, dict.fromkeys(names)))})$"
        words: list[str] = []
        for word in self._template:
            used = set(_FIELD.findall(word)) - {"pattern"}
            # A runner would take such a name for a flag or a file of flags, and an empty one for all tests.
            is_leading = bool(_FIELD.match(word))
            if any(not of[name] or (is_leading and of[name][0] in "-@") for of in fields for name in used):
                return None
            words += dict.fromkeys(_filled(word, of | {"pattern": pattern}) for of in fields)
        return Invocation(words)


def _filled(word: str, values: dict[str, str]) -> str:
    return _FIELD.sub(lambda field: values[field[1]], word)
