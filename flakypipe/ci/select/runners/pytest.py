"""pytest: an argument file for flakypipe's plugin."""

import json

from flakypipe.ci.select.result import Selection, runners_like, skipped_units


def pytest_arguments(selection: Selection) -> str:
    """Not `--deselect`, which takes `test_add` to mean `test_add_more` too.

    It is one argument because argparse takes quadratic time in their number.
    """
    ids = skipped_units(selection, runners_like("pytest"), lambda test: [test.test_id])
    # Before plugins are loaded, pytest takes an unknown option with a space in it for a path.
    listed = json.dumps(sorted(ids), separators=(",", ":")).replace(" ", r"\u0020")
    return f"--flakypipe-skip={listed}\n"
