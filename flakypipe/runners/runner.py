"""Define what an experiment asks of a test runner. Names go in arguments or in a file, never through a shell."""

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
    # These variables are added to the environment.
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: Path = Path()
    # If the report is the runner's standard output, it is saved in `report`, and `show` gives what to show of a line.
    report: Path | None = None
    show: Callable[[bytes], bytes] = bytes
    # These are the ids of the tests that were asked for but that the command does not run.
    omitted: Collection[str] = ()
    # If this is true, the excused tests cannot make the command fail.
    spares_excused: bool = False

    def moved(self, checkout: Checkout) -> "Invocation":
        """Return the same command for another checkout."""
        return replace(
            self,
            words=[checkout.moved_word(word, self.folder) for word in self.words],
            variables=checkout.moved_variables(self.variables),
            folder=checkout.moved_path(self.folder),
            report=self.report and checkout.moved_path(self.report),
        )


@dataclass(frozen=True)
class Conditions:
    """Conditions say how to run one test, to see what makes it fail. A runner ignores those that it cannot meet."""

    # These tests run with the test, and before it where the runner allows. None stands for the whole command.
    others: tuple[str, ...] | None = ()
    # The test runs this many times in one process.
    repeats: int = 1
    # This seeds the runner's own shuffle.
    shuffle: int | None = None
    hash_seed: int | None = None
    # This seeds `random` and NumPy before each test. Each repeat adds `seed_step` to the seed.
    random_seed: int | None = None
    seed_step: int = 0
    time_zone: str | None = None
    is_under_load: bool = False
    # If this is true, the test runs among the files that the previous run left.
    keeps_files: bool = False

    @property
    def variables(self) -> dict[str, str]:
        given = {"PYTHONHASHSEED": self.hash_seed, "TZ": self.time_zone}
        return {name: str(value) for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Observed:
    """An instance holds what a runner knows about a run beyond its reports."""

    # This says why some tests may not have run.
    stopped_early: str = ""
    # This says whether the run kept the original order. With None, the order of the cases in the reports decides.
    holds_order: bool | None = None
    # This counts the tests that failed without changing the exit code.
    hidden_failures: int = 0
    # These tests are marked to be skipped, whatever happens before them.
    marked_skips: Collection[str] = ()
    notice: str = ""
    # These fields are known only under `Conditions`. They give, with test ids, what each worker ran, whether each
    # attempt failed, and what each test left changed.
    orders: Sequence[Sequence[str]] = ()
    attempts: Mapping[str, Sequence[bool]] | None = None
    leaks: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Runner:
    """The base runner runs a command of which nothing is known. Each subclass adds what one test runner can do."""

    # The runner can exit with 0 although an excused test fails, or can leave that test out.
    can_spare_excused = False
    # The runner spares an excused test by leaving it out, so such a run is not in the original order.
    leaves_out_excused = False
    can_run_alone = False
    # This exit code means that every test ran, and that nothing but tests failed.
    failure_code: int | None = None
    # The runner writes a report even when it selects no test, so a missing report means a crash.
    always_reports = False
    # The user may declare the exit code trustworthy, but not for a script, which may have later steps.
    can_be_trusted = False
    # The runner divides the tests among shards in its own way, and not by their durations.
    has_own_shards = False
    # These say which `Conditions` the runner can meet: any order, with seeds; its own shuffle; repeats in one process.
    can_order = can_shuffle = can_repeat = False

    def __init__(self, words: Sequence[str], folder: Path) -> None:
        """`folder` is for the runner's own files."""
        self.words, self.folder = list(words), folder

    def skip(self, selection: Selection) -> bool:  # noqa: ARG002
        """Leave out what the selection skips, from now on. Return False if this runner cannot."""
        return False

    def first(self) -> Invocation:
        return Invocation(self.words)

    def whole(self, excused: Sequence[Case]) -> Invocation:  # noqa: ARG002
        """Return the whole command again, to run in the same order, with nothing cached and no early stop."""
        return self.first()

    def in_order(self, tests: Sequence[Case]) -> Invocation | None:  # noqa: ARG002
        """Return a command that runs the tests after those that preceded them, or None if only a whole run does."""
        return None

    def alone(self, tests: Sequence[Case]) -> Invocation | None:  # noqa: ARG002
        """Return a command that runs these tests and few others, or None if they cannot be singled out."""
        return None

    def under(self, tests: Sequence[Case], conditions: Conditions, folder: Path) -> Invocation:  # noqa: ARG002
        """Return a command for the tests, of which the last is being examined. With no tests, return the whole one."""
        return (self.alone(tests) if tests else None) or self.whole([])

    def shell_line(self, tests: Sequence[Case], conditions: Conditions) -> str:
        """Return a shell line that does the same as `under` without flakypipe."""
        return shlex.join(self.under(tests, conditions, Path()).words)

    def own_id(self, test_id: str) -> str:
        return test_id

    def moved(self, invocation: Invocation, checkout: Checkout) -> Invocation:
        """Make the invocation run the checkout's code."""
        return invocation.moved(checkout)

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:  # noqa: ARG002
        """Return a command for the base, or None: an unknown script could install the base's code over the change's."""
        return None

    def base_caveat(self, tests: Sequence[Case], checkout: Checkout) -> str:  # noqa: ARG002
        """Return why the change's code may have affected the latest run at the base, or an empty string."""
        return ""

    def caches(self) -> list[Path]:
        """Return the files, other than the project's own, in which one run leaves state for the next."""
        return []

    def observe(self, *, has_failures: bool) -> Observed:
        """Return what the runner knows about the latest run. Call this once after each run."""
        flag = has_failures and stop_flag(self.words)
        return Observed(f"{flag} leaves out the tests after a failure" if flag else "")

    def location_of(self, test_id: str) -> tuple[str, int | None] | None:  # noqa: ARG002
        """Return the file and the line of a test that failed, if the runner knows them."""
        return None


class FlagRunner(Runner):
    """A flag runner is called directly, and takes flags that select tests."""

    can_spare_excused = can_run_alone = True
    # What follows this word is not for the runner.
    end_of_flags = "--"
    # This holds the flag that takes a file of tests to skip, and the function that writes that file.
    skip_list: ClassVar[tuple[str, Callable[[Selection], str]] | None] = None
    # This holds globs for test files, and a pattern for code that can reach a program or server built from the change.
    outside_calls: ClassVar[tuple[Sequence[str], str]]

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        """`at` is the index of the word that names the runner."""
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

    def base_caveat(self, tests: Sequence[Case], checkout: Checkout) -> str:  # noqa: ARG002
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
        """Return the value of each flag that matches the pattern, whether written `flag=value` or `flag value`."""
        words = [*self.words[self.at :], ""]
        found = ((at, re.fullmatch(f"(?:{flag})(?:=(.*))?", word, re.DOTALL)) for at, word in enumerate(words))
        return [words[at + 1] if match[1] is None else match[1] for at, match in found if match]

    def has(self, flag: str) -> bool:
        return bool(self.values(flag))

    def adding(self, *flags: str, dropping: str = "(?!)", dropping_switches: str = "(?!)") -> list[str]:
        """Return the command with `flags` added, and without the flags that match either pattern.

        `dropping` matches flags that take the next word as their value, and `dropping_switches` matches the others.
        """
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
    """Return the tests as `select` names them, without any test that its runner cannot single out."""
    return [unit for test in tests for unit in unit_of(Skip(test.test_id, "", "", ""))]
