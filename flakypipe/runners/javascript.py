"""Select and rerun tests with Jest and Vitest, called directly or as the whole of a script in package.json."""

import json
import re
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from flakypipe.ci.checkout import Checkout
from flakypipe.ci.select.result import Selection
from flakypipe.core.identity import SCRIPT_FILE, SEPARATOR, split_id
from flakypipe.readers.reports import Case
from flakypipe.runners.runner import Conditions, FlagRunner, Invocation, Observed, stop_flag

_NAME_PATTERN = "-t|--testNamePattern|--test-name-pattern"
_BAIL, _COVERAGE = "-b|--bail", r"--(?:coverage|collectCoverage)(?:\.enabled)?"
_SEQUENCER = """const files = new Set({});
module.exports = class {{
  sort(tests) {{ return tests.filter(test => files.has(test.path)); }}
  shard(tests) {{ return tests; }}
  cacheResults() {{}}
}};
"""


class _JavaScript(FlagRunner):
    outside_calls = (
        ["*test*.[jt]s*", "*spec*.[jt]s*"],
        r"child_process|execa|fetch\(|axios|supertest|localhost|[\"']http",
    )
    leaves_out_excused = has_own_shards = can_shuffle = True
    no_coverage: str

    def __init__(self, words: Sequence[str], folder: Path, at: int, script: Sequence[str] = ()) -> None:
        """`script` has the words of the script in package.json that the command runs."""
        super().__init__(words, folder, at)
        self._has_run_all = False
        files = [Path("package.json"), *Path().glob("*[jv]*t.config.*"), *Path().glob("vite.config.*")]
        texts = [file.read_text(errors="replace") for file in files if file.is_file()]
        self._script, self._settings = list(script), " ".join([*self.words, *texts])

    def skip(self, selection: Selection) -> bool:
        if not selection.split or selection.skipped or "--shard" in self._settings:
            return False
        self.words = self.adding(f"--shard={selection.split}", "--passWithNoTests")
        return True

    @property
    def stop_flag(self) -> str:
        return stop_flag([*self._script, *self.words[self.at :]]) or "bail" * bool(
            re.search(r"\bbail\b", self._settings)
        )

    def whole(self, excused: Sequence[Case]) -> Invocation:
        """Titles are excluded in every file, so tests that an early stop left out first get a run with no exclusion."""
        if not excused or (self.stop_flag and not self._has_run_all):
            self._has_run_all = True
            return self._rerun()
        wanted = "|".join(self.values(_NAME_PATTERN))
        pattern = rf"^(?! ?({_titles(excused)}) ?$)[\s\S]*({wanted})"
        return replace(self._rerun(pattern), spares_excused=True)

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        words = self._rerun(f"(^| )({_titles(tests)}) ?$").words
        kept = [word for word in words if not re.fullmatch(f"{_COVERAGE}(?:=.*)?", word)]
        return Invocation([*kept, self.no_coverage])

    def moved(self, invocation: Invocation, checkout: Checkout) -> Invocation:
        checkout.link_node_modules()
        return super().moved(invocation, checkout)

    def base_caveat(self, tests: Sequence[Case], checkout: Checkout) -> str:
        """A workspace's packages are installed as links into the work tree, or as copies of it."""
        own = {
            name for file in checkout.tracked("*package.json") if (name := _package(checkout.path / file).get("name"))
        }
        for folder in checkout.node_modules if checkout.changed_code else ():
            entries = [*folder.glob("[!@.]*"), *folder.glob("@*/*")]
            for entry in entries:
                if entry.relative_to(folder).as_posix() in own or checkout.path_in_checkout(entry.resolve()):
                    return f"{entry} is installed from the work tree"
        return super().base_caveat(tests, checkout)

    def _rerun(self, pattern: str = "") -> Invocation:
        flags = [*[f"--testNamePattern={pattern}"] * bool(pattern), *["--bail=0"] * bool(self.stop_flag)]
        # --bail takes the next word only if that is a number.
        bail = _BAIL if any(value.isdecimal() for value in self.values(_BAIL)) else "(?!)"
        dropping = f"{bail}|{_NAME_PATTERN}" if pattern else bail
        return Invocation(self.adding(*flags, dropping=dropping, dropping_switches=_BAIL))


class Jest(_JavaScript):
    no_coverage = "--coverage=false"

    def __init__(self, words: Sequence[str], folder: Path, at: int, script: Sequence[str] = ()) -> None:
        super().__init__(words, folder, at, script)
        # Older versions know no seed, so it is given only where a shuffle is asked for.
        if "randomize" in self._settings and "--seed" not in self._settings:
            self.words = self.adding(f"--seed={secrets.randbelow(2**31)}")
        self._results = folder / "jest.json"
        self._files: dict[str, set[str]] = {}
        self._is_plain = False

    def under(self, tests: Sequence[Case], conditions: Conditions, folder: Path) -> Invocation:
        """The command is shown to the user, so it must name none of flakypipe's own files."""
        self._is_plain = True
        return super().under(tests, conditions, folder)

    def flags_for(self, conditions: Conditions) -> list[str]:
        return [] if conditions.shuffle is None else ["--randomize", f"--seed={conditions.shuffle}"]

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        """Jest loads every file to look for a title, so its first results are used to narrow later runs' files."""
        if not (invocation := super().alone(tests)) or "--outputFile" in self._settings or self._is_plain:
            return invocation
        patterns = [re.compile(f"(^| )({_titles([test])}) ?$") for test in tests]
        files = [{file for title, of in self._files.items() if each.search(title) for file in of} for each in patterns]
        if not all(files):
            return replace(invocation, words=[*invocation.words, "--json", f"--outputFile={self._results}"])
        (script := self.folder / "sequencer.cjs").write_text(_SEQUENCER.format(json.dumps(sorted(set().union(*files)))))
        return replace(invocation, words=[*invocation.words, f"--testSequencer={script}"])

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:
        invocation = super().at_base(tests, checkout, is_alone=is_alone)
        if (script := self.folder / "sequencer.cjs").exists():
            script.write_text(checkout.moved(script.read_text()))
        return invocation and replace(invocation, words=[it for it in invocation.words if str(self._results) not in it])

    def caches(self) -> list[Path]:
        """Jest starts with the files that failed or were slow last time."""
        folders = [*Path(tempfile.gettempdir()).glob("jest*"), *map(Path, self.values("--cacheDirectory"))]
        return [file for folder in folders for file in folder.glob("perf-cache-*")]

    def observe(self, *, has_failures: bool) -> Observed:
        with suppress(OSError, ValueError):
            for file in json.loads(self._results.read_bytes())["testResults"]:
                for test in file["assertionResults"]:
                    self._files.setdefault(test["fullName"], set()).add(file["name"])
            self._results.unlink()
        observed = super().observe(has_failures=has_failures)
        # With one process the reports show the order, which a cache in another place may have changed.
        return replace(observed, holds_order=None) if self.has("-i|--runInBand") else observed


class Vitest(_JavaScript):
    no_coverage = "--coverage.enabled=false"

    def __init__(self, words: Sequence[str], folder: Path, at: int, script: Sequence[str] = ()) -> None:
        super().__init__(words, folder, at, script)
        if "shuffle" in self._settings and "sequence.seed" not in self._settings:
            self.words = self.adding(f"--sequence.seed={secrets.randbelow(2**31)}")

    def flags_for(self, conditions: Conditions) -> list[str]:
        seed = conditions.shuffle
        return [] if seed is None else ["--sequence.shuffle.tests", f"--sequence.seed={seed}"]

    def caches(self) -> list[Path]:
        """Vitest starts with the files that failed or were slow last time."""
        return list(Path().glob("node_modules/.vite*/**/results.json"))


def script_in_package(name: str) -> list[str]:
    """Return the words of a script in package.json, if it is one plain command with no step before or after it."""
    scripts = _package(Path("package.json")).get("scripts", {})
    is_plain = name in scripts and not {f"pre{name}", f"post{name}"} & set(scripts)
    return scripts[name].split() if is_plain and not re.search(r"[;&|<>`$\n]", scripts[name]) else []


def _package(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_bytes()))
    return {}


def _titles(tests: Sequence[Case]) -> str:
    patterns = []
    for test in tests:
        group, name = split_id(test.test_id)
        title = name if name and SCRIPT_FILE.search(group) else test.test_id.replace(SEPARATOR, " ")
        # Vitest's report joins titles with >, and its filter with a space.
        patterns.append("( > | )".join(map(re.escape, title.split(" > "))))
    return "|".join(dict.fromkeys(patterns))
