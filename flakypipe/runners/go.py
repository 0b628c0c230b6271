"""Select and rerun tests with `go test` and gotestsum."""

import json
import os
import re
import secrets
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import split_id
from flakypipe.readers.reports import Case
from flakypipe.runners.runner import Conditions, FlagRunner, Invocation, stop_flag, units

_RUN, _SKIP, _COUNT, _SHUFFLE, _FAIL_FAST = (
    rf"--?(?:test\.)?{name}" for name in ("run", "skip", "count", "shuffle", "failfast")
)
# Go splits a filter into alternatives, and each of those into levels, but not inside brackets.
_OUTSIDE_BRACKETS = r"(?![^(\[]*[)\]])"
_GOTESTSUM_SWITCHES = re.compile(
    r"--(?:debug|no-color|watch.*|format-hi.*|junitfile-hide.*|ignore-non-json.*|rerun-fails(?:-run-.*|-abort.*)?)"
)
# Linux limits one argument to 128 KiB. Tests that do not fit in the skip list still run.
_LONGEST_ARGUMENT = 120_000

_START = """\
#!/bin/sh
# Made by flakypipe select. Use: go test -exec "sh $PWD/FILE" ./...
binary=$1
shift
package=$(go list -find . 2>/dev/null)
"""
# The last flag counts, so this overrides the user's -run.
_SPLIT = """\
case $package in
{}(*) shard=$(( $(printf %s "$package" | cksum | cut -d ' ' -f 1) % {count} + 1 )) ;;
esac
if [ "$shard" != {number} ]; then set -- "$@" '-test.run=^$'; fi
"""
_END = """\
esac
exec "$binary" "$@"
"""


def go_script(selection: Selection) -> str:
    """Return a script for `-exec`, since one `-skip` would apply to every package that has a test of that name."""
    packages = grouped(skipped_units(selection, runners_like("go"), go_function))
    start = _START
    if split := selection.split:
        shards = split.of_units(lambda test_id: split_id(test_id)[0])
        start += _SPLIT.format(as_lines(f"({shlex.quote(it)}) shard={shards[it]} ;;" for it in shards), **vars(split))
    return f"{start}case $package in\n" + as_lines(_branch(*each) for each in packages.items()) + _END


def _branch(package: str, names: list[str]) -> str:
    lengths = accumulate(len(name.encode()) + 1 for name in names)
    fitting = "|".join(name for name, length in zip(names, lengths, strict=True) if length <= _LONGEST_ARGUMENT)
    return f"""({shlex.quote(package)}) set -- {shlex.quote(f"-test.skip=^({fitting})$")} "$@" ;;"""


def go_function(test: Pick | Skip) -> list[tuple[str, str]]:
    """Return the test's package and function. Subtests share setup and often state, so they run or skip together."""
    package, name = split_id(test.test_id)
    function = name.partition("/")[0]
    return [(package, function)] if package and package.isprintable() and function.isidentifier() else []


class _GoFlags(FlagRunner):
    end_of_flags, leaves_out_excused = "-args", True
    can_shuffle = can_repeat = True
    skip_list = "-exec=sh '{}'", go_script
    outside_calls = ["*_test.go"], r'"(os/exec|net|net/http|database/sql|google\.golang\.org/grpc)"'

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        super().__init__(words, folder, at)
        self._has_run_all = False
        if self._setting(_SHUFFLE) == "on":
            self.words = self.adding(f"-shuffle={secrets.randbelow(2**31)}", dropping=_SHUFFLE)

    @property
    def stop_flag(self) -> str:
        return stop_flag([*self.words[self.at :], os.environ.get("GOFLAGS", "")])

    def whole(self, excused: Sequence[Case]) -> Invocation:
        """-skip matches a name in every package, so the tests that -failfast left out first get a run with no -skip."""
        names = [name for test in excused if (name := split_id(test.test_id)[1])]
        leaves = [name for name in names if not any(other.startswith(f"{name}/") for other in names)]
        count = [] if self._setting(_COUNT) else ["-count=1"]
        if not leaves or (self.stop_flag and not self._has_run_all):
            self._has_run_all = True
            return self._rerun(*count)
        skipped = ("/".join(f"^{re.escape(level)}$" for level in name.split("/")) for name in leaves)
        skip = "|".join(filter(None, [self._setting(_SKIP), *skipped]))
        return replace(self._rerun(*count, f"-skip={skip}", dropping=_SKIP), spares_excused=True)

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        if len(found := units(tests, go_function)) < len(tests):
            return None
        run = "|".join(dict.fromkeys(pattern for _, name in found for pattern in self._patterns_of(name)))
        invocation = self._rerun("-count=1", f"-run={run}", dropping=f"{_RUN}|{_COUNT}")
        words, packages = invocation.words, dict.fromkeys(package for package, _ in found)
        # Go would otherwise link and start the tests of every package.
        narrowed = (
            packages if re.fullmatch(r"[^-]\S*/\.\.\.", word) and not before.endswith(("pkg", "packages")) else [word]
            for before, word in zip(["", *words], words, strict=False)
        )
        return replace(invocation, words=[word for each in narrowed for word in each])

    def under(self, tests: Sequence[Case], conditions: Conditions, folder: Path) -> Invocation:
        invocation = super().under(tests, conditions, folder)
        count = f"-count={conditions.repeats}"
        return replace(invocation, words=[count if word == "-count=1" else word for word in invocation.words])

    def flags_for(self, conditions: Conditions) -> list[str]:
        """Go shuffles before it filters, so a few tests keep the order that they had among all."""
        return [] if conditions.shuffle is None else [f"-shuffle={conditions.shuffle}"]

    def _patterns_of(self, function: str) -> list[str]:
        """Return the -run patterns for a function, keeping the user's filter on its subtests."""
        patterns = []
        for alternative in re.split(rf"\|{_OUTSIDE_BRACKETS}", self._setting(_RUN)):
            top, *levels = re.split(f"/{_OUTSIDE_BRACKETS}", alternative)
            with suppress(re.error):
                if not re.search(top, function):
                    continue
            patterns.append("/".join([f"^{function}$", *levels]))
        return patterns or [f"^{function}$"]

    def _setting(self, flag: str) -> str:
        """Return the flag's last value. The command line outranks GOFLAGS."""
        return ["", *re.findall(rf"(?<!\S){flag}=(\S*)", os.environ.get("GOFLAGS", "")), *self.values(flag)][-1]

    def _rerun(self, *flags: str, dropping: str = "(?!)") -> Invocation:
        """gotestsum's own retries are left out, since they do not start from the same state."""
        words = self.adding(
            *flags,
            "-failfast=false",
            dropping=dropping,
            dropping_switches=f"{_FAIL_FAST}|--rerun-fails",
        )
        return replace(self.first(), words=words)


class Go(_GoFlags):
    """This runner saves the standard output of `go test`, which is its report, where reports are looked for."""

    def __init__(self, words: Sequence[str], folder: Path, at: int, reports: str) -> None:
        super().__init__(words, folder, at)
        path = Path(reports.replace("*", "go"))
        self._report = path / "go.json" if path.is_dir() or not path.suffix else path
        self._show = bytes if self.has("--?json") else _as_plain_output
        self.words = self.adding(*["-json"] * (not self.has("--?json")))

    def first(self) -> Invocation:
        return Invocation(self.words, report=self._report, show=self._show)


def _as_plain_output(line: bytes) -> bytes:
    with suppress(ValueError, AttributeError):
        return str(json.loads(line).get("Output", "")).encode()
    return line


class Gotestsum(_GoFlags):
    @property
    def stop_flag(self) -> str:
        """--rerun-fails counts too: it can exit with 0 and omit what a failure cut short, such as TestMain's checks."""
        return super().stop_flag or "--rerun-fails" * self.has("--rerun-fails")

    def adding(self, *flags: str, dropping: str = "(?!)", dropping_switches: str = "(?!)") -> list[str]:
        """gotestsum tests ./... only as long as it has no arguments for `go test`, so that default is spelled out."""
        words = super().adding(dropping=dropping, dropping_switches=dropping_switches)
        if not self._has_go_arguments():
            is_told = self.has("--packages") or os.environ.get("TEST_DIRECTORY")
            words = [*(word for word in words if word != "--"), *["--packages=./..."] * (not is_told), "--"]
        at = words.index(self.end_of_flags) if self.end_of_flags in words else len(words)
        return [*words[:at], *flags, *words[at:]]

    def _has_go_arguments(self) -> bool:
        """Arguments for `go test` start after `--`, or at the first word that is not a gotestsum flag or its value."""
        words = iter(self.words[self.at + 1 :])
        for word in words:
            if word == "--" or not word.startswith("-"):
                return word != "--" or next(words, None) is not None
            if "=" not in word and not _GOTESTSUM_SWITCHES.fullmatch(word):
                next(words, None)
        return False
