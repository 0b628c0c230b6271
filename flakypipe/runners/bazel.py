"""Write the Bazel query for `select`."""

import re
from itertools import chain

from flakypipe.ci.select.result import Pick, Selection, Skip, runners_like, skipped_units

_LABEL = re.compile(r"//[^\s\"':\\]*:[^\s\"':\\]+")


def bazel_query(selection: Selection) -> str:
    """Return a query for the tests to run. Negative patterns would fail on a target that has since been deleted."""
    own, is_first = selection.of_shard(), not selection.split or selection.split.number == 1
    everything = r'let all = tests(//...) in ($all - attr("tags", "[\[ ]manual[,\]]", $all))'
    # The first shard has every target that is not known.
    labels = skipped_units(own, runners_like("bazel"), _label) if is_first else {*chain(*map(_label, own.picks))}
    listed = f'filter("^({"|".join(map(re.escape, sorted(labels)))})$", $all)'
    return everything + (f" ^ {listed}" if not is_first else f" - {listed}" * bool(labels)) + "\n"


def _label(test: Pick | Skip) -> list[str]:
    return [test.test_id] if _LABEL.fullmatch(test.test_id) and test.test_id.isprintable() else []
