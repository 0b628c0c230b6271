"""Maven Surefire and Failsafe. Retries have elements of their own, so a repeated name is another test."""

from flakypipe.readers.reports.junit import plain
from flakypipe.readers.reports.junit.suites import Suite

_HEADER = {"name", "time", "tests", "errors", "skipped", "failures"}

tests = plain.tests


def runner(suite: Suite) -> str:
    is_alone = suite.element is suite.root
    is_surefire = (
        "surefire" in suite.element.get("xsi:noNamespaceSchemaLocation", "")
        or any(name.startswith(("surefire.", "maven.")) for name in suite.property_names)
        or (is_alone and set(suite.header) - {"version", "flakes", "group"} == _HEADER and _is_java(suite))
    )
    return "maven" if is_surefire else ""


def _is_java(suite: Suite) -> bool:
    return suite.cases[0].get("classname", "").startswith(suite.name) and "." in suite.name
