"""Tell the runner from the command, and have it run only some tests. Names go as arguments, never to a shell."""

import json
import re
import secrets
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from flakypipe.ci.rerun.process import Invocation
from flakypipe.ci.rerun.runner import Pytest, Runner
from flakypipe.ci.select.result import Selection, Skip
from flakypipe.ci.select.runners import RUNNER_FORMATS, go_function, jvm_method, nextest_test
from flakypipe.core.identity import SEPARATOR, split_id
from flakypipe.errors import ConfigError
from flakypipe.readers.reports import Case

# These start the runner that a later word names, and do nothing else.
_LAUNCHERS = re.compile(
    r"python[\d.]*|pypy[\d.]*|py|coverage|uvx?|poetry|pipenv|pdm|hatch|pixi|conda|"
    r"node|npx|bunx|pnpm|yarn|cargo|env|nice|timeout|xvfb-run"
)
_TAKE_A_PACKAGE = ("--with", "--from", "--group", "--extra", "--package", "-p")
_SHELLS = re.compile(r"(?:ba|da|z|k|fi)?sh|cmd|pwsh|powershell")
_FIELD = re.compile(r"\{(id|name|group|file|pattern)\}")
# Linux limits one argument to 128 KiB, and Windows a command to 32,767 characters.
_MOST_CHARACTERS = 30_000


def runner_for(words: Sequence[str], folder: Path, patterns: Sequence[str], template: str | None) -> Runner:
    if template:
        return Template(words, folder, template)
    names = list(map(_program, words))
    for at, name in enumerate(names if _LAUNCHERS.fullmatch(names[0]) else names[:1]):
        if _SHELLS.fullmatch(name):
            break
        if at and words[at - 1] in _TAKE_A_PACKAGE:
            continue
        if name in ("pytest", "py.test"):
            return Pytest(words, folder, at)
        if name == "go" and names[at + 1 : at + 2] == ["test"]:
            return Go(words, folder, at, patterns[0])
        if name in _BY_PROGRAM:
            return _BY_PROGRAM[name](words, folder, at)
    return Runner(words, folder)


def can_take(invocation: Invocation) -> bool:
    """Windows hands a batch file's arguments to a shell."""
    is_batch = (shutil.which(invocation.words[0]) or "").lower().endswith((".bat", ".cmd"))
    return not is_batch and sum(map(len, invocation.words)) <= _MOST_CHARACTERS


def _program(word: str) -> str:
    return re.sub(r"\.(?:exe|cmd|bat|m?js)$", "", Path(word).name.lower())


def _units(tests: Sequence[Case], unit_of: Callable[[Skip], list[tuple[str, str]]]) -> list[tuple[str, str]]:
    """As `select` names them. A test that its runner cannot single out has none."""
    return [unit for test in tests for unit in unit_of(Skip(test.test_id, "", "", ""))]


def _any_of(names: Sequence[str]) -> str:
    return f"^({'|'.join(map(re.escape, dict.fromkeys(names)))})$"


class _ByFlags(Runner):
    is_understood = True
    may_be_pytest = False
    # What follows this word is not for the runner.
    end_of_flags = "--"
    # The format of `select` that it takes, and the flag for a file of that.
    skip_list: tuple[str, str] | None = None

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        super().__init__(words, folder)
        self.at = at
        self.prepare()

    def prepare(self) -> None:
        """Changes the command for every run, the first included."""

    def skip(self, selection: Selection) -> bool:
        if not self.skip_list or self.has(self.skip_list[1].partition("=")[0]):
            return False
        name, flag = self.skip_list
        (file := self.folder / f"skip.{name}").write_text(RUNNER_FORMATS[name](selection), encoding="utf-8")
        self.words = self.adding(flag.format(file))
        return True

    def has(self, flag: str) -> bool:
        return any(re.fullmatch(f"(?:{flag})(?:=.*)?", word) for word in self.words[self.at :])

    def adding(self, *flags: str, dropping: str = "(?!)") -> list[str]:
        """`dropping` matches flags that take a value, and that the new ones replace."""
        kept, rest = self.words[: self.at + 1], iter(self.words[self.at + 1 :])
        for word in rest:
            if word == self.end_of_flags:
                return [*kept, *flags, word, *rest]
            if re.fullmatch(dropping, word):
                next(rest, None)
            elif not re.match(f"(?:{dropping})=", word):
                kept.append(word)
        return [*kept, *flags]


class Gotestsum(_ByFlags):
    end_of_flags = "-args"
    skip_list = "go", "-exec=sh '{}'"

    def prepare(self) -> None:
        if _program(self.words[self.at]) == "gotestsum" and "--" not in self.words[self.at :]:
            self.words += ["--", *["./..."] * (not self.has("--packages"))]
        if re.search(r"-shuffle[= ]on\b", " ".join(self.words)):
            self.words = self.adding(f"-shuffle={secrets.randbelow(2**31)}", dropping="--?shuffle")

    def whole(self) -> Invocation:
        return replace(self.first(), words=self.adding(*["-count=1"] * (not self.has("--?count"))))

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        functions = [name for _, name in _units(tests, go_function)]
        words = self.adding("-count=1", f"-run={_any_of(functions)}", dropping="--?(?:run|count|coverprofile)")
        return replace(self.first(), words=words) if len(functions) == len(tests) else None


class Go(Gotestsum):
    """`go test` writes its report to standard output, so it is saved where the reports are looked for."""

    def __init__(self, words: Sequence[str], folder: Path, at: int, pattern: str) -> None:
        super().__init__(words, folder, at)
        path = Path(pattern.replace("*", "go"))
        self._report = path / "go.json" if path.is_dir() or not path.suffix else path
        self._shows_events = self.has("--?json")
        self.words = self.adding(*["-json"] * (not self._shows_events))

    def first(self) -> Invocation:
        return Invocation(self.words, transcribe=self._transcribe)

    def _transcribe(self, lines: IO[bytes]) -> Iterator[bytes]:
        self._report.parent.mkdir(parents=True, exist_ok=True)
        with self._report.open("wb") as report:
            for line in lines:
                report.write(line)
                shown = line
                with suppress(ValueError, AttributeError):
                    shown = line if self._shows_events else json.loads(line).get("Output", "").encode()
                yield shown


class Jest(_ByFlags):
    shuffle, seed, no_coverage = "--randomize", "--seed", "--coverage=false"

    def prepare(self) -> None:
        if self.has(f"{self.shuffle}.*") and not self.has(self.seed):
            self.words = self.adding(f"{self.seed}={secrets.randbelow(2**31)}")

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        titles = "|".join(dict.fromkeys(map(self._title, tests)))
        words = self.adding(
            f"--testNamePattern=(^| )({titles}) ?$", dropping="-t|--testNamePattern|--test-name-pattern"
        )
        kept = [
            word for word in words if not re.fullmatch(r"--(?:coverage|collectCoverage)(?:\.enabled)?(?:=.*)?", word)
        ]
        return Invocation([*kept[: self.at + 1], self.no_coverage, *kept[self.at + 1 :]])

    def _title(self, test: Case) -> str:
        group, name = split_id(test.test_id)
        title = name if name and re.search(r"\.[cm]?[jt]sx?$", group) else test.test_id.replace(SEPARATOR, " ")
        # Vitest's report joins titles with >, and its filter with a space.
        return "( > | )".join(map(re.escape, title.split(" > ")))


class Vitest(Jest):
    shuffle, seed, no_coverage = "--sequence.shuffle", "--sequence.seed", "--coverage.enabled=false"


class Nextest(_ByFlags):
    skip_list = "nextest", "--tool-config-file=flakypipe:{}"

    def prepare(self) -> None:
        if not self.has("--(?:no-)?fail-fast|--n?ff|--max-fail"):
            self.words = self.adding("--no-fail-fast")
        if self.has("--no-fail-fast|--nff"):
            self.trusted = ("nextest",)

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        named = _units(tests, nextest_test)
        wanted = " | ".join(f"(binary_id(={binary}) & test(={name}))" for binary, name in named)
        words = self.adding(f"--filterset={wanted}", dropping="-E|--filterset|--filter-expr")
        return Invocation(words) if len(named) == len(tests) else None


class Maven(_ByFlags):
    skip_list = "maven", "-Dsurefire.excludesFile={}"

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        methods = _units(tests, jvm_method)
        # -Dtest would have Surefire run Failsafe's tests, outside their phase.
        if len(methods) < len(tests) or self.has(".*(?:verify|integration-test|install|deploy)"):
            return None
        wanted = ",".join(dict.fromkeys(f"{name}#{method}+{method}[*]" for name, method in methods))
        lenient = ("-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false")
        return Invocation(self.adding(f"-Dtest={wanted}", *lenient, dropping="-Dtest"))


class Gradle(_ByFlags):
    skip_list = "gradle", "--init-script={}"
    _INIT_SCRIPT = """\
def wanted = gradle.startParameter.projectProperties['flakypipe.tests']
allprojects {
    tasks.withType(Test).all { task ->
        task.outputs.upToDateWhen { false }
        task.outputs.cacheIf { false }
    }
}
gradle.taskGraph.whenReady { graph ->
    if (wanted) graph.allTasks.findAll { it instanceof Test }.each { task ->
        task.filter.failOnNoMatchingTests = false
        if (task.hasProperty('failOnNoDiscoveredTests')) task.failOnNoDiscoveredTests = false
        task.filter.setIncludePatterns(wanted.split(','))
    }
}
"""

    def whole(self) -> Invocation:
        (script := self.folder / "rerun.gradle").write_text(self._INIT_SCRIPT)
        return Invocation(self.adding("--init-script", str(script)))

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        methods = [f"{name}.{method}" for name, method in _units(tests, jvm_method)]
        words = [*self.whole().words, f"-Pflakypipe.tests={','.join(dict.fromkeys(methods))}"]
        return Invocation(words) if len(methods) == len(tests) else None


_BY_PROGRAM: dict[str, type[_ByFlags]] = {
    "gotestsum": Gotestsum,
    "jest": Jest,
    "vitest": Vitest,
    **dict.fromkeys(("nextest", "cargo-nextest"), Nextest),
    **dict.fromkeys(("mvn", "mvnw"), Maven),
    **dict.fromkeys(("gradle", "gradlew"), Gradle),
}


class Template(Runner):
    """The user's own command for some tests. A word with a field in it is repeated for each test."""

    is_understood = True

    def __init__(self, words: Sequence[str], folder: Path, template: str) -> None:
        super().__init__(words, folder)
        try:
            self._template = shlex.split(template)
        except ValueError as error:
            raise ConfigError(f"The rerun command cannot be split into words: {error}.") from None
        filled = [at for at, word in enumerate(self._template) if _FIELD.search(word)]
        if not filled or not filled[0]:
            raise ConfigError("The rerun command needs an argument with {id}, {name}, {group}, {file} or {pattern}.")
        has_shell = any(_SHELLS.fullmatch(_program(word)) for word in self._template)
        if has_shell and any(re.fullmatch(r"(?i)[-/](?:[a-z]*c|command)", self._template[at - 1]) for at in filled):
            raise ConfigError("""A test's name must not become shell code. Write: sh -c 'runner "$@"' sh {id}""")

    def only(self, tests: Sequence[Case]) -> Invocation | None:
        names = [split_id(test.test_id)[1] or test.test_id for test in tests]
        fields = [
            {"id": test.test_id, "name": name, "group": split_id(test.test_id)[0], "file": test.file}
            for test, name in zip(tests, names, strict=True)
        ]
        words: list[str] = []
        for word in self._template:
            used = set(_FIELD.findall(word)) - {"pattern"}
            # A runner would take such a name for a flag or a file of flags, and an empty one for all tests.
            is_leading = bool(_FIELD.match(word))
            if any(not of[name] or (is_leading and of[name][0] in "-@") for of in fields for name in used):
                return None
            words += dict.fromkeys(_filled(word, of | {"pattern": _any_of(names)}) for of in fields)
        return Invocation(words)


def _filled(word: str, values: dict[str, str]) -> str:
    return _FIELD.sub(lambda field: values[field[1]], word)
