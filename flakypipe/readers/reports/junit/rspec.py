"""rspec_junit_formatter. The class name is the dotted spec file, and the name is the full description."""

from flakypipe.readers.reports.junit import plain
from flakypipe.readers.reports.junit.suites import Suite

tests = plain.tests


def runner(suite: Suite) -> str:
    # parallel_tests numbers its suites: rspec2, rspec3.
    is_rspec = suite.name.rstrip("0123456789") == "rspec" or suite.cases[0].get("file", "").endswith("_spec.rb")
    return "rspec" if is_rspec else ""
