import re
from pathlib import Path

import flakypipe

SOURCE = Path(flakypipe.__file__).parent
PACKING = re.compile(r"""["'](block|slot|block_fingerprint|summarised_by)["']|\.(block|slot|layout)\b|\.summaries\(""")


def test_no_source_outside_the_package_names_the_packing():
    naming = {file.relative_to(SOURCE) for file in SOURCE.rglob("*.py") if PACKING.search(file.read_text())}
    assert Path("history/packing.py") in naming
    assert {file for file in naming if file.parts[0] != "history"} == set()
