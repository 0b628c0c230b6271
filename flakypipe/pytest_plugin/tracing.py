"""Cut a test session into segments, and note the lines that each ran and the files that it read."""

import os
import re
import shutil
import sys
import sysconfig
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from coverage import Coverage, CoverageData

_NOT_THE_PROJECT = re.compile(r"(?:^|/)(?:\.git|__pycache__|\.pytest_cache|\.hypothesis|(?:site|dist)-packages)/")
_MAY_RUN_OUR_CODE = re.compile(r"(?:python|pypy)[\d.]*|(?:ba|da|z)?sh|cmd|env|make|uvx?|xargs")
_AUDIT_EVENTS = frozenset({"open", "exec", "os.fork", "os.forkpty", "os.system", "os.posix_spawn", "subprocess.Popen"})
_WARNINGS = ["no-data-collected", "module-not-imported", "module-not-measured", "module-not-python", "trace-changed"]


@dataclass
class Segment:
    # The owners are the tests and fixtures that were running.
    owners: tuple[Hashable, ...]
    # This is the module whose import began the segment, if any. No event ends an import, so the segment may outlast it.
    imports: str = ""
    # The lines are keyed by their file's path in the repository.
    lines: dict[str, set[int]] = field(default_factory=dict)
    files_read: set[str] = field(default_factory=set)
    # A segment is opaque if code ran where it cannot be seen: in another process, or under another tracer.
    is_opaque: bool = False


class Tracer:
    """A tracer also measures for any Coverage that it interrupts, such as pytest-cov's, as only one runs at a time."""

    def __init__(self, root: Path) -> None:
        self.root, self.segments = root, [Segment(())]
        self._coverage: Coverage | None = None
        self._measured: list[CoverageData] = []
        self._is_on, self._trace = False, sys.gettrace()
        # Outside the call of a test, it is pytest that reads Python files.
        self.reads_code = False
        self.in_project = cache(self._in_project)
        sys.addaudithook(self._on_audit_event)

    def start(self) -> None:
        other = Coverage.current()
        sources: list[Any] = [other.get_option(f"run:{name}") for name in ("source", "source_pkgs")] if other else []
        self._coverage = Coverage(
            data_file=None,
            config_file=False,
            source=[str(self.root), *(each for listed in sources for each in listed or ())],
            branch=bool(other and other.get_option("run:branch")),
            concurrency=other.get_option("run:concurrency") if other else None,  # type: ignore[arg-type]
        )
        self._coverage.set_option("run:core", "ctrace")  # Newer Pythons default to a core without contexts.
        self._coverage.set_option("run:disable_warnings", _WARNINGS)
        self._resume()

    def stop(self) -> None:
        if not self._coverage:
            return
        self._coverage.stop()
        data, self._coverage, self._is_on = self._coverage.get_data(), None, False
        for file in data.measured_files():
            if path := self.in_project(file):
                for line, contexts in data.contexts_by_lineno(file).items():
                    for context in filter(None, contexts):
                        self.segments[int(context)].lines.setdefault(path, set()).add(line)
        self._measured.append(data)

    def merge_into_outer_coverage(self) -> None:
        """Give the data to the interrupted Coverage. Call this last: each xdist worker starts by erasing its files."""
        while self._measured and (other := Coverage.current()):
            data = self._measured.pop()
            # No public call says which files a Coverage wants.
            files = [file for file in data.measured_files() if other._should_trace(file, None).trace]  # type: ignore[arg-type]
            if data.has_arcs():
                other.get_data().add_arcs({file: data.arcs(file) or [] for file in files})
            else:
                other.get_data().add_lines({file: data.lines(file) or [] for file in files})

    def cut(self, owners: tuple[Hashable, ...] | None = None) -> None:
        """Begin a segment, by default with the same owners."""
        last = self.segments[-1]
        self.segments.append(Segment(last.owners if owners is None else owners))
        if self._coverage and self._is_on:
            if sys.gettrace() is not self._trace:
                last.is_opaque = self.segments[-1].is_opaque = True
            self._coverage.switch_context(str(len(self.segments) - 1))

    @contextmanager
    def owned_by(self, owner: Hashable) -> Iterator[None]:
        outer = self.segments[-1].owners
        self.cut((*outer, owner))
        try:
            yield
        finally:
            self.cut(outer)
            if not outer and self._is_on and sys.gettrace() is not self._trace:
                with self.paused():  # A debugger or a test took the tracer away.
                    pass

    @contextmanager
    def paused(self) -> Iterator[None]:
        assert self._coverage
        self._coverage.stop()
        self.segments[-1].is_opaque, self._is_on = True, False
        try:
            yield
        finally:
            self._resume()

    def _resume(self) -> None:
        assert self._coverage
        self._coverage.start()
        self._is_on, self._trace = True, sys.gettrace()
        self.cut()

    def _in_project(self, file: str) -> str:
        """Return the file's path from the root, or an empty string if the file is not part of the project."""
        real = Path(file).resolve()
        path = real.relative_to(self.root).as_posix() if real.is_relative_to(self.root) else ""
        return "" if _NOT_THE_PROJECT.search(path) else path

    def _on_audit_event(self, event: str, details: tuple[Any, ...]) -> None:
        if event not in _AUDIT_EVENTS or not self._is_on:
            return
        segment = self.segments[-1]
        if event == "open":
            name, _, flags = details
            if isinstance(name, str | os.PathLike) and not flags & (os.O_WRONLY | os.O_TRUNC):
                self._note_read(os.path.abspath(os.fsdecode(name)), sys._getframe(1).f_code.co_filename)  # noqa: PTH100
        elif event == "exec":
            file = getattr(details[0], "co_filename", "")
            path = file.endswith(".py") and "\0" not in file and self.in_project(file)
            if path and threading.current_thread() is threading.main_thread():
                self.cut()
                self.segments[-1].imports = path
        elif event in ("os.fork", "os.forkpty", "os.system") or self._may_run_our_code(details[0]):
            segment.is_opaque = True

    def _note_read(self, file: str, reader: str) -> None:
        is_import = file.endswith(".py") and ("importlib" in reader or not self.reads_code)
        if not is_import and "\0" not in file and (path := self.in_project(file)):
            self.segments[-1].files_read.add(path)

    def _may_run_our_code(self, named: str | bytes | None) -> bool:
        program = os.fsdecode(named or "sh")  # On Windows, the event names no program.
        found = Path(shutil.which(program) or program).absolute()
        is_installed_here = found.is_relative_to(self.root) or found.parent == Path(sysconfig.get_path("scripts"))
        return is_installed_here or bool(_MAY_RUN_OUR_CODE.fullmatch(found.name.lower().removesuffix(".exe")))
