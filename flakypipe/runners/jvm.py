"""Select and rerun tests with Maven and Gradle. Both filter by method, so a parameterised test's rows go together."""

import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path

from flakypipe.ci.checkout import Checkout
from flakypipe.ci.select.result import Pick, Selection, Skip, Split, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import split_id
from flakypipe.readers.reports import Case
from flakypipe.runners.runner import Conditions, FlagRunner, Invocation, units

_RUNNERS = runners_like("maven", "gradle", "testng")
_CLASS = re.compile(r"[\w$]+(?:\.[\w$]+)*")
# Any other name is a display name, which does not say what method it stands for.
_METHOD = re.compile(r"([\w$]+)(?:[({][^()]*[)}])?(?:\[.*\])?", re.DOTALL)

# The list follows as comments, because a class file limits the size of a method and of a string.
_SKIP_SCRIPT = """\
// Made by flakypipe select. Use: gradle test --init-script FILE
def skipped = initscript.sourceFile.readLines('UTF-8').findAll { it.startsWith('//- ') }.collect { it.substring(4) }
def others = initscript.sourceFile.readLines('UTF-8').find { it.startsWith('//= ') }?.substring(4)
allprojects {
    tasks.withType(Test).configureEach { task ->
        if (others) task.exclude { file -> !file.directory && file.path ==~ others }
        if (skipped || others) {
            task.filter.failOnNoMatchingTests = false
            if (task.hasProperty('failOnNoDiscoveredTests')) task.failOnNoDiscoveredTests = false
            skipped.each { task.filter.excludeTestsMatching(it) }
        }
    }
}
"""
_RERUN_SCRIPT = """\
def given = gradle.startParameter.projectProperties
allprojects {
    tasks.withType(Test).all { task ->
        task.outputs.upToDateWhen { false }
        task.outputs.cacheIf { false }
    }
}
gradle.taskGraph.whenReady { graph ->
    graph.allTasks.findAll { it instanceof Test }.each { task ->
        task.failFast = false
        if (given['flakypipe.ignoreFailures']) task.ignoreFailures = true
        if (given['flakypipe.tests']) {
            task.filter.failOnNoMatchingTests = false
            if (task.hasProperty('failOnNoDiscoveredTests')) task.failOnNoDiscoveredTests = false
            task.filter.setIncludePatterns(given['flakypipe.tests'].split(','))
        }
    }
}
"""
_SEEDS = ("-Dsurefire.runOrder.random.seed", "-Djunit.jupiter.execution.order.random.seed")


def maven_excludes(selection: Selection) -> str:
    """Return an excludes file. It uses regexes, as Surefire lets a plain `shop.CartTest` match `old.shop.CartTest`."""
    classes = grouped(skipped_units(selection, _RUNNERS, jvm_method))
    lines = (
        rf"%regex[{name.replace('.', '/')}\.class#({'|'.join(methods)})(\[.*)?]".replace("$", r"\$")
        for name, methods in classes.items()
    )
    others = [f"%regex[{_classes_of_others(selection.split)}]"] if selection.split else []
    return as_lines(["# Made by flakypipe select. Use: mvn test -Dsurefire.excludesFile=FILE", *lines, *others])


def _classes_of_others(split: Split) -> str:
    """Write a pattern for the class files of the other shards. The first shard has every class that is not known."""
    shards = split.of_units(lambda test_id: split_id(test_id)[0].partition("$")[0])
    is_first = split.number == 1
    listed = (name for name, shard in shards.items() if (shard == split.number) != is_first and _CLASS.fullmatch(name))
    pattern = rf"({'|'.join(name.replace('.', '/') for name in listed)})(\$.*)?\.class"
    return pattern if is_first else f"(?!{pattern}).*"


def gradle_init_script(selection: Selection) -> str:
    methods = sorted(skipped_units(selection, _RUNNERS, jvm_method))
    # Gradle reads a pattern that starts with a capital as a simple name, which would match in every package.
    # It cannot exclude a method of a nested class without that of the same name in the outer class.
    exact = (f"//- {name}.{method}" for name, method in methods if not name[0].isupper() and "$" not in name)
    others = [f"//= {_classes_of_others(selection.split)}"] if selection.split else []
    return _SKIP_SCRIPT + as_lines([*exact, *others])


def jvm_method(test: Pick | Skip) -> list[tuple[str, str]]:
    class_name, name = split_id(test.test_id)
    method = _METHOD.fullmatch(name)
    return [(class_name, method[1])] if method and _CLASS.fullmatch(class_name) else []


class Maven(FlagRunner):
    can_shuffle = True
    skip_list = "-Dsurefire.excludesFile={}", maven_excludes
    outside_calls = ["*src/test/*"], r"ProcessBuilder|getRuntime|java\.(net|sql)\.|RestAssured|[Ss]elenium|okhttp"

    def __init__(self, words: Sequence[str], folder: Path, at: int) -> None:
        super().__init__(words, folder, at)
        # The pom may ask for a random order.
        self.words = self.adding(*(f"{seed}={secrets.randbelow(2**31)}" for seed in _SEEDS if not self.has(seed)))

    def flags_for(self, conditions: Conditions) -> list[str]:
        """A random order depends on which tests are chosen, so the first two seeds order the tests by name."""
        if (seed := conditions.shuffle) is None:
            return []
        orderer = "org.junit.jupiter.api.MethodOrderer$" + ("MethodName" if seed <= 2 else "Random")
        return [
            f"-Dsurefire.runOrder={'reverse' * (seed % 2)}alphabetical",
            f"-Djunit.jupiter.testmethod.order.default={orderer}",
            f"{_SEEDS[1]}={seed}",
        ]

    def whole(self, excused: Sequence[Case]) -> Invocation:
        flags = ["-Dsurefire.skipAfterFailureCount=0", *["-Dmaven.test.failure.ignore=true"] * bool(excused)]
        return Invocation(self.adding(*flags), spares_excused=bool(excused))

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        methods = units(tests, jvm_method)
        # -Dtest would have Surefire run Failsafe's tests, outside their phase.
        if len(methods) < len(tests) or self.has(".*(?:verify|integration-test|install|deploy)"):
            return None
        wanted = ",".join(dict.fromkeys(f"{name}#{method}+{method}[*]" for name, method in methods))
        lenient = ("-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false")
        return Invocation(self.adding(f"-Dtest={wanted}", *lenient, dropping="-Dtest"))

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:
        """Refuse a partial build: it takes other modules from the local repository, which may hold the change's."""
        is_part = self.has("-pl|--projects|-f|--file") or Path("../pom.xml").exists()
        return None if is_part or self.has("install|deploy") else super().at_base(tests, checkout, is_alone=is_alone)


class Gradle(FlagRunner):
    skip_list = "--init-script={}", gradle_init_script

    def whole(self, excused: Sequence[Case]) -> Invocation:
        (script := self.folder / "rerun.gradle").write_text(_RERUN_SCRIPT)
        flags = ["--init-script", str(script), *["-Pflakypipe.ignoreFailures=true"] * bool(excused)]
        return Invocation(self.adding(*flags, dropping_switches="--fail-fast"), spares_excused=bool(excused))

    def alone(self, tests: Sequence[Case]) -> Invocation | None:
        methods = [f"{name}.{method}" for name, method in units(tests, jvm_method)]
        words = [*self.whole([]).words, f"-Pflakypipe.tests={','.join(dict.fromkeys(methods))}"]
        return Invocation(words) if len(methods) == len(tests) else None

    def shell_line(self, tests: Sequence[Case], conditions: Conditions) -> str:  # noqa: ARG002
        filters = (f"--tests={name}.{method}" for name, method in units(tests, jvm_method))
        return shlex.join([*self.words, "--rerun", *filters])

    def at_base(self, tests: Sequence[Case], checkout: Checkout, *, is_alone: bool) -> Invocation | None:  # noqa: ARG002
        """Return None, because a build script can take code from anywhere, and nothing would show whose code ran."""
        return None
