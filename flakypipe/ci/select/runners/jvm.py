"""Maven and Gradle. Both filter by method, so the rows of a parameterised test run or are skipped together."""

import re

from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, grouped, runners_like, skipped_units
from flakypipe.core.identity import split_id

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
    classes = grouped(skipped_units(selection, _RUNNERS, _method))
    lines = (
        rf"%regex[{name.replace('.', '/')}\.class#({'|'.join(methods)})(\[.*)?]".replace("$", r"\$")
        for name, methods in classes.items()
    )
    return as_lines(["# Made by flakypipe select. Use: mvn test -Dsurefire.excludesFile=FILE", *lines])


def gradle_init_script(selection: Selection) -> str:
    methods = sorted(skipped_units(selection, _RUNNERS, _method))
    # Gradle reads a pattern that starts with a capital as a simple name, which would match in every package.
    # It cannot exclude a method of a nested class without that of the same name in the outer class.
    exact = (f"//- {name}.{method}" for name, method in methods if not name[0].isupper() and "$" not in name)
    return _INIT_SCRIPT + as_lines(exact)


def _method(test: Pick | Skip) -> list[tuple[str, str]]:
    class_name, name = split_id(test.test_id)
    method = _METHOD.fullmatch(name)
    return [(class_name, method[1])] if method and _CLASS.fullmatch(class_name) else []
