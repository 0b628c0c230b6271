"""A selection in the form that each runner takes. All are skip lists, so a test that was never seen runs."""

import json
import re
import shlex
from collections.abc import Callable, Collection
from itertools import accumulate

from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import TITLE_SEPARATOR, split_id, split_nextest_id, split_playwright_id


def pytest_arguments(selection: Selection) -> str:
    """An argument file for flakypipe's plugin.

    Not `--deselect`, which takes `test_add` to mean `test_add_more` too.

    It is one argument because argparse takes quadratic time in their number.
    """
    ids = skipped_units(selection, runners_like("pytest"), lambda test: [test.test_id])
    # Before plugins are loaded, pytest takes an unknown option with a space in it for a path.
    listed = json.dumps(sorted(ids), separators=(",", ":")).replace(" ", r"\u0020")
    return f"--flakypipe-skip={listed}\n"


_LABEL = re.compile(r"//[^\s\"':\\]*:[^\s\"':\\]+")


def bazel_query(selection: Selection) -> str:
    """A query, not a list of negative patterns: Bazel fails on one whose target has since been deleted."""
    labels = sorted(skipped_units(selection, runners_like("bazel"), _label))
    everything = r'let all = tests(//...) in $all - attr("tags", "[\[ ]manual[,\]]", $all)'
    return everything + (f' - filter("^({"|".join(map(re.escape, labels))})$", $all)\n' if labels else "\n")


def _label(test: Pick | Skip) -> list[str]:
    return [test.test_id] if _LABEL.fullmatch(test.test_id) and test.test_id.isprintable() else []


_RUNNERS = runners_like("maven", "gradle", "testng")
_CLASS = re.compile(r"[\w$]+(?:\.[\w$]+)*")
# Any other name is a display name, which does not say what method it stands for.
_METHOD = re.compile(r"([\w$]+)(?:[({][^()]*[)}])?(?:\[.*\])?", re.DOTALL)

# The list follows as comments, because a class file limits the size of a method and of a string.
_INIT_SCRIPT = """\
// Made by flakypipe select. Use: gradle test --init-script FILE
def skipped = initscript.sourceFile.readLines('UTF-8').findAll { it.startsWith('//- ') }.collect { it.substring(4) }
allprojects {
    tasks.withType(Test).configureEach { task ->
        if (skipped) {
            task.filter.failOnNoMatchingTests = false
            if (task.hasProperty('failOnNoDiscoveredTests')) task.failOnNoDiscoveredTests = false
            skipped.each { task.filter.excludeTestsMatching(it) }
        }
    }
}
"""


def maven_excludes(selection: Selection) -> str:
    """Regular expressions, because Surefire lets a plain `shop.CartTest` match `old.shop.CartTest` too."""
    classes = grouped(skipped_units(selection, _RUNNERS, jvm_method))
    lines = (
        rf"%regex[{name.replace('.', '/')}\.class#({'|'.join(methods)})(\[.*)?]".replace("$", r"\$")
        for name, methods in classes.items()
    )
    return as_lines(["# Made by flakypipe select. Use: mvn test -Dsurefire.excludesFile=FILE", *lines])


def gradle_init_script(selection: Selection) -> str:
    """Maven and Gradle. Both filter by method, so the rows of a parameterised test run or are skipped together."""
    methods = sorted(skipped_units(selection, _RUNNERS, jvm_method))
    # Gradle reads a pattern that starts with a capital as a simple name, which would match in every package.
    # It cannot exclude a method of a nested class without that of the same name in the outer class.
    exact = (f"//- {name}.{method}" for name, method in methods if not name[0].isupper() and "$" not in name)
    return _INIT_SCRIPT + as_lines(exact)


def jvm_method(test: Pick | Skip) -> list[tuple[str, str]]:
    class_name, name = split_id(test.test_id)
    method = _METHOD.fullmatch(name)
    return [(class_name, method[1])] if method and _CLASS.fullmatch(class_name) else []


# Linux limits one argument to 128 KiB. The tests that do not fit run.
_LONGEST_ARGUMENT = 120_000

_START = """\
#!/bin/sh
# Made by flakypipe select. Use: go test -exec "sh $PWD/FILE" ./...
binary=$1
shift
case $(go list -find . 2>/dev/null) in
"""
_END = """\
esac
exec "$binary" "$@"
"""


def go_script(selection: Selection) -> str:
    """go test: a script for `-exec`, since one `-skip` would apply to every package that has a test of that name."""
    packages = grouped(skipped_units(selection, runners_like("go"), go_function))
    return _START + as_lines(_branch(package, names) for package, names in packages.items()) + _END


def _branch(package: str, names: list[str]) -> str:
    lengths = accumulate(len(name.encode()) + 1 for name in names)
    fitting = "|".join(name for name, length in zip(names, lengths, strict=True) if length <= _LONGEST_ARGUMENT)
    return f"""({shlex.quote(package)}) set -- {shlex.quote(f"-test.skip=^({fitting})$")} "$@" ;;"""


def go_function(test: Pick | Skip) -> list[tuple[str, str]]:
    """Subtests share their parent's setup, and often its state, so they run or are skipped together."""
    package, name = split_id(test.test_id)
    function = name.partition("/")[0]
    return [(package, function)] if package and package.isprintable() and function.isidentifier() else []


def playwright_list(selection: Selection) -> str:
    """Playwright: a file for `--test-list-invert`."""
    lines = skipped_units(selection, runners_like("playwright"), _lines)
    return as_lines(["# Made by flakypipe select. Use: playwright test --test-list-invert FILE", *sorted(lines)])


def _lines(test: Pick | Skip) -> list[str]:
    """A line also matches a `describe` of its name, so a pick spares every line that leads to it."""
    file, titles = split_playwright_id(test.test_id)
    run, _, project = test.variant.rpartition("/")
    if not f"{project}{test.test_id}".isprintable() or not all(map(_can_be_written, [file, *titles])):
        if isinstance(test, Skip):
            return []
        titles = [title.strip() for title in titles]
    # A variant with one part is a project's name, or that of a run whose project has none.
    projects = [project] if run or not project else [project, ""]
    depths = range(1, len(titles) + 1)
    return [
        TITLE_SEPARATOR.join([f"[{name}]", file, *titles[:depth]])
        for name in projects
        for depth in (depths if isinstance(test, Pick) else depths[-1:])
        if TITLE_SEPARATOR.strip() not in name
    ]


def _can_be_written(part: str) -> bool:
    return part == part.strip() != "" and TITLE_SEPARATOR.strip() not in part


_BINARY = re.compile(r"[\w-]+(?:::[\w/-]+)?")
_NAME = re.compile(r"[\w:#]+")


def nextest_config(selection: Selection) -> str:
    """cargo-nextest: a tool configuration file, since a filter on the command line is limited to 128 KiB."""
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
    """nextest refuses a `binary_id` that matches nothing, so a change that deletes a binary would break a plain one.

    Naming all the others fails only if this one is all that is left. One that could be left alone goes by its kind.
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
    """A balanced tree, since nextest walks it by recursion."""
    half = len(sets) // 2
    return f"({_any(sets[:half])} | {_any(sets[half:])})" if half else sets[0]


def nextest_test(test: Pick | Skip) -> list[tuple[str, str]]:
    binary, name = split_nextest_id(test.test_id)
    return [(binary, name)] if _BINARY.fullmatch(binary) and _NAME.fullmatch(name) else []


RUNNER_FORMATS: dict[str, Callable[[Selection], str]] = {
    "pytest": pytest_arguments,
    "bazel": bazel_query,
    "maven": maven_excludes,
    "gradle": gradle_init_script,
    "go": go_script,
    "playwright": playwright_list,
    "nextest": nextest_config,
}
