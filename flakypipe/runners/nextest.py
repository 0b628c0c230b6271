"""Select and rerun tests with cargo-nextest, which gives each test a process, and test failures their own exit code."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from flakypipe.ci.checkout import Checkout
from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import split_nextest_id
from flakypipe.errors import ConfigError
from flakypipe.readers.reports import Case
from flakypipe.runners.runner import FlagRunner, Invocation, units

_BINARY = re.compile(r"[\w-]+(?:::[\w/-]+)?")
_NAME = re.compile(r"[\w:#]+")


def nextest_config(selection: Selection) -> str:
    """Return a tool configuration file, since a filter on the command line is limited to 128 KiB."""
    if selection.split:
        raise ConfigError("nextest divides its tests itself. Leave --split out, and give it --partition=hash:I/N.")
    lines = ['# Made by flakypipe select. Use: cargo nextest run --tool-config-file "flakypipe:$PWD/FILE"']
    if binaries := grouped(skipped_units(selection, runners_like("nextest"), nextest_test)):
        known = {*binaries, *(binary for test in selection.picks for binary, _ in nextest_test(test))}
        skipped = [
            f"({_only(binary, known)} & {_any([f'test(={name})' for name in names])})"
            for binary, names in binaries.items()
        ]
        # nextest ignores a tool's default-filter unless it is in an override.
        lines += ["[[profile.default.overrides]]", 'platform = "cfg(all())"']
        lines.append(f"default-filter = {json.dumps(f'not {_any(skipped)}', ensure_ascii=False)}")
    return as_lines(lines)


def _only(binary: str, known: Collection[str]) -> str:
    """Return a filter for one binary that stays valid if a change deletes the binary.

    nextest refuses a `binary_id` that matches nothing, so the filter excludes all other binaries. That fails only if
    no other is left, so a binary that could be the last one is matched by its kind.
    """
    package, _, target = binary.partition("::")
    if all(other.partition("::")[0] == package for other in known):
        if not target:
            return "(kind(lib) | kind(proc-macro))"
        if [other for other in known if "::bin/" in other] == [binary]:
            return "kind(bin)"
    differences = [f".{{{index}}}[^{character}].*" for index, character in enumerate(binary)]
    others = "|".join([f".{{0,{len(binary) - 1}}}", f".{{{len(binary)}}}.+", *differences])
    return "(not binary_id(/^({})$/))".format(others.replace("/", r"\/"))


def _any(sets: list[str]) -> str:
    """Return the union of the filter sets as a balanced tree, since nextest walks the tree by recursion."""
    half = len(sets) // 2
    return f"({_any(sets[:half])} | {_any(sets[half:])})" if half else sets[0]


def nextest_test(test: Pick | Skip) -> list[tuple[str, str]]:
    binary, name = split_nextest_id(test.test_id)
    return [(binary, name)] if _BINARY.fullmatch(binary) and _NAME.fullmatch(name) else []


class Nextest(FlagRunner):
    failure_code, has_own_shards = 100, True
    skip_list = "--tool-config-file=flakypipe:{}", nextest_config
    outside_calls = ["*.rs"], "process::Command|TcpStream|reqwest"

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        super().__init__(words, folder, at)
        if not self.has("--(?:no-)?fail-fast|--n?ff|--max-fail"):
            self.words = self._running_all()

    def skip(self, selection: Selection) -> bool:
        if self.has("--partition") or not super().skip(replace(selection, split=None)):
            return False
        if split := selection.split:
            self.words = self.adding(f"--partition=hash:{split}", "--no-tests=pass")
        return True

    @property
    def stop_flag(self) -> str:
        return "" if self.has("--no-fail-fast|--nff") else "--fail-fast"

    def whole(self, excused: Sequence[Case]) -> Invocation:  # noqa: ARG002
        return Invocation(self._running_all(), spares_excused=True)

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        named = units(tests, nextest_test)
        wanted = " | ".join(f"(binary_id(={binary}) & test(={name}))" for binary, name in named)
        return Invocation(self._running_all(wanted)) if len(named) == len(tests) else None

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:
        """Refuse an archive, which holds the change's binaries, and a shared target folder, which gets the base's."""
        is_shared = self.has("--archive-file|--binaries-metadata|--target-dir")
        return None if is_shared else super().at_base(tests, checkout, is_alone=is_alone)

    def moved(self, invocation: Invocation, checkout: Checkout) -> Invocation:
        invocation = super().moved(invocation, checkout)
        return replace(invocation, variables={**invocation.variables, "CARGO_TARGET_DIR": str(self.folder / "target")})

    def _running_all(self, among: str = "") -> list[str]:
        return self.adding(
            "--no-fail-fast",
            *[f"--filterset={among}"] * bool(among),
            dropping="--max-fail" + "|-E|--filterset|--filter-expr" * bool(among),
            dropping_switches="--(?:no-)?fail-fast|--n?ff",
        )
