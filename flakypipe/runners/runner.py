"""What an experiment asks of a test runner. Names reach it as arguments or in a file, never through a shell."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from flakypipe.ci.checkout import Checkout
from flakypipe.ci.select.result import Selection, Skip
from flakypipe.readers.reports import Case

SHELLS = re.compile(r"(?:ba|da|z|k|fi)?sh|cmd|pwsh|powershell")
_STOPS_EARLY = re.compile(
    r"(?<!\S)(?:--?(?:test\.)?fail-?fast|--bail|-b|--max-?fail|--exitfirst|--exitonfailure|--stop-on-\w+|-[qvs]*x)"
    r"(?![\w-]|[= ](?:0|false|all)\b)"
)


@dataclass(frozen=True)
class Invocation:
    words: Sequence[str]
    # They are added to the environment.
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: Path = Path()
    # Where the report is the runner's standard output: the file to save it in, and what to show of each line.
    report: Path | None = None
    show: Callable[[bytes], bytes] = bytes
    # The ids of the tests that it was asked for but does not run.
    omitted: Collection[str] = ()
    # The excused tests cannot make it fail.
    spares_excused: bool = False

    def moved(self, checkout: Checkout) -> "Invocation":
        """The same command in another checkout."""
        return replace(
            self,
            words=[checkout.moved_word(word, self.folder) for word in self.words],
            variables=checkout.moved_variables(self.variables),
            folder=checkout.moved_path(self.folder),
            report=self.report and checkout.moved_path(self.report),
        )


@dataclass(frozen=True)
class Conditions:
    """How to run one test, to see what makes it fail. A runner leaves out what it cannot do."""

    # These are the ids of the tests that run with it, and before it where the runner allows. None is the whole command.
    others: tuple[str, ...] | None = ()
    # It runs so many times in one process.
    repeats: int = 1
    # This seeds the runner's own shuffle.
    shuffle: int | None = None
    hash_seed: int | None = None
    # This seeds `random` and NumPy before each test. Each repeat adds `seed_step` to it.
    random_seed: int | None = None
    seed_step: int = 0
    time_zone: str | None = None
    is_under_load: bool = False
    # It runs among the files that the run before it left.
    keeps_files: bool = False

    @property
    def variables(self) -> dict[str, str]:
        given = {"PYTHONHASHSEED": self.hash_seed, "TZ": self.time_zone}
        return {name: str(value) for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Observed:
    """What a runner knows of a run beyond its reports."""

    # Why some tests may not have had their turn.
    stopped_early: str = ""
    # None leaves it to the order of the cases in the reports.
    holds_order: bool | None = None
    # How many tests failed without changing the exit code.
    hidden_failures: int = 0
    # The tests that are marked to be skipped, whatever happens before them.
    marked_skips: Collection[str] = ()
    notice: str = ""
    # These are known only under `Conditions`, by test id: what each worker ran, whether each attempt failed, and what
    # each test left changed.
    orders: Sequence[Sequence[str]] = ()
    attempts: Mapping[str, Sequence[bool]] | None = None
    leaks: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Runner:
    """A command of which nothing is known. Each file beside this one teaches it a runner."""

    # It can end with 0 although an excused test fails, or can leave that test out.
    can_spare_excused = False
    # It does so by leaving the test out, so such a run is not in the original order.
    leaves_out_excused = False
    can_run_alone = False
    # The exit code that means that every test ran, and that nothing but tests failed.
    failure_code: int | None = None
    # It writes a report even when it selects no test, so a missing one is a crash.
    always_reports = False
    # The user may vouch for its exit code. Nobody can for a script, which may have later steps.
    can_be_trusted = False
    # It divides the tests among shards in its own way, and not by their durations.
    has_own_shards = False
    # Which `Conditions` it can meet: any order of tests, with seeds; a shuffle of its own; and repeats in one process.
    can_order = can_shuffle = can_repeat = False

    def __init__(self, words: Sequence[str], folder: Path) -> None:
        """`folder` is for the runner's own files."""
        self.words, self.folder = list(words), folder

    def skip(self, selection: Selection) -> bool:  # noqa: ARG002
        """Leaves out what the selection skips, from now on. Returns False if this runner cannot."""
        return False

    def first(self) -> Invocation:
        return Invocation(self.words)

    def whole(self, excused: Sequence[Case]) -> Invocation:  # noqa: ARG002
        """The whole command again, in the same order, with nothing cached and no early stop."""
        return self.first()

    def in_order(self, tests: Sequence[Case]) -> Invocation | None:  # noqa: ARG002
        """These tests after those that ran before them. None if that takes the whole command."""
        return None

    def alone(self, tests: Sequence[Case]) -> Invocation | None:  # noqa: ARG002
        """These tests and few others. None if they cannot be singled out."""
        return None

    def under(self, tests: Sequence[Case], conditions: Conditions, folder: Path) -> Invocation:  # noqa: ARG002
        """Run these tests, of which the last is the one in question. With none, run the whole command."""
        return (self.alone(tests) if tests else None) or self.whole([])

    def shell_line(self, tests: Sequence[Case], conditions: Conditions) -> str:
        """Say the same as `under` in a way that needs no flakypipe."""
        return shlex.join(self.under(tests, conditions, Path()).words)

    def own_id(self, test_id: str) -> str:
        return test_id

    def moved(self, invocation: Invocation, checkout: Checkout) -> Invocation:
        """Make the invocation run the checkout's code."""
        return invocation.moved(checkout)

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:  # noqa: ARG002
        """None for a script, since it could install the base's code over the change's."""
        return None

    def doubt_of_base(self, tests: Sequence[Case], checkout: Checkout) -> str:  # noqa: ARG002
        """Why the change's code may have had a part in the run that has just ended at the base."""
        return ""

    def caches(self) -> list[Path]:
        """The files outside the project's own in which one run leaves something for the next."""
        return []

    def observe(self, *, has_failures: bool) -> Observed:
        """Is called once after each run."""
        flag = has_failures and stop_flag(self.words)
        return Observed(f"{flag} leaves out the tests after a failure" if flag else "")

    def place_of(self, test_id: str) -> tuple[str, int | None] | None:  # noqa: ARG002
        return None


class FlagRunner(Runner):
    """A runner that is called directly, and takes flags that select tests."""

    can_spare_excused = can_run_alone = True
    # What follows this word is not for the runner.
    end_of_flags = "--"
    # The flag that takes a file of tests to skip, and what writes that file.
    skip_list: ClassVar[tuple[str, Callable[[Selection], str]] | None] = None
    # Its test files, and what in them can reach a program or a server that was built from the change.
    outside_calls: ClassVar[tuple[Sequence[str], str]]

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        """`at` is the place of the word that names the runner."""
        super().__init__(words, folder)
        self.at, self._runs = at, 0

    def skip(self, selection: Selection) -> bool:
        if not self.skip_list or self.has(self.skip_list[0].partition("=")[0]):
            return False
        flag, write = self.skip_list
        (file := self.folder / f"skip.{type(self).__name__.lower()}").write_text(write(selection), encoding="utf-8")
        self.words = self.adding(flag.format(file))
        return True

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:
        return self.moved((self.alone(tests) if is_alone else None) or self.whole([]), checkout)

    def under(self, tests: Sequence[Case], conditions: Conditions, folder: Path) -> Invocation:
        own = self.words
        try:
            self.words = self.adding(*self.flags_for(conditions))
            return super().under(tests, conditions, folder)
        finally:
            self.words = own

    def flags_for(self, conditions: Conditions) -> list[str]:  # noqa: ARG002
        return []

    def doubt_of_base(self, tests: Sequence[Case], checkout: Checkout) -> str:  # noqa: ARG002
        files, pattern = self.outside_calls
        if not checkout.changed_code:
            return ""
        if file := checkout.file_with(pattern, files):
            return f"{file} can start programs or call servers, and those may be built from the change"
        file = checkout.file_with(re.escape(str(checkout.original)), [])
        return file and f"{file} names the work tree by its absolute path"

    def observe(self, *, has_failures: bool) -> Observed:
        """Reruns switch the early stop off, and every run has the same seed."""
        self._runs += 1
        flag = self._runs == 1 and has_failures and self.stop_flag
        return Observed(f"{flag} leaves out the tests after a failure" if flag else "", holds_order=True)

    @property
    def stop_flag(self) -> str:
        return stop_flag(self.words[self.at :])

    def values(self, flag: str) -> list[str]:
        """Of each use of a flag, whether written `flag=value` or `flag value`. `flag` is a pattern."""
        words = [*self.words[self.at :], ""]
        found = ((at, re.fullmatch(f"(?:{flag})(?:=(.*))?", word, re.DOTALL)) for at, word in enumerate(words))
        return [words[at + 1] if match[1] is None else match[1] for at, match in found if match]

    def has(self, flag: str) -> bool:
        return bool(self.values(flag))

    def adding(self, *flags: str, dropping: str = "(?!)", dropping_switches: str = "(?!)") -> list[str]:
        """`dropping` matches flags that take the next word as their value, and `dropping_switches` the others."""
        kept, rest = self.words[: self.at + 1], iter(self.words[self.at + 1 :])
        for word in rest:
            if word == self.end_of_flags:
                return [*kept, *flags, word, *rest]
            if re.fullmatch(dropping, word):
                next(rest, None)
            elif not re.match(f"(?:{dropping})=|(?:{dropping_switches})(?:=|$)", word):
                kept.append(word)
        return [*kept, *flags]


def program_of(word: str) -> str:
    return re.sub(r"\.(?:exe|cmd|bat|m?js)$", "", Path(word).name.lower())


def stop_flag(words: Sequence[str]) -> str:
    found = _STOPS_EARLY.search(" ".join(words))
    return found[0] if found else ""


def units(tests: Sequence[Case], unit_of: Callable[[Skip], list[tuple[str, str]]]) -> list[tuple[str, str]]:
    """The tests as `select` names them. A test that its runner cannot single out is missing."""
    return [unit for test in tests for unit in unit_of(Skip(test.test_id, "", "", ""))]
