"""Bazel: the query that `select` writes."""

import re

from flakypipe.ci.select.result import Pick, Selection, Skip, runners_like, skipped_units

_LABEL = re.compile(r"//[^\s\"':\\]*:[^\s\"':\\]+")


def bazel_query(selection: Selection) -> str:
    """A query, not a list of negative patterns: Bazel fails on one whose target has since been deleted."""
    labels = sorted(skipped_units(selection, runners_like("bazel"), _label))
    everything = r'let all = tests(//...) in $all - attr("tags", "[\[ ]manual[,\]]", $all)'
    return everything + (f' - filter("^({"|".join(map(re.escape, labels))})$", $all)\n' if labels else "\n")


def _label(test: Pick | Skip) -> list[str]:
    return [test.test_id] if _LABEL.fullmatch(test.test_id) and test.test_id.isprintable() else []
