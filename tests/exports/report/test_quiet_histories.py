"""Arrow loses the type of some empty results, so each table is tried as the only one with rows."""

from datetime import date

import pytest

from flakypipe.history.packing import VERDICT_BITS
from flakypipe.tables.inputs import CHANGES
from tests.support.pipeline import publish_rows


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {CHANGES: [{"commit": "c1", "path": "a.py"}]},
        {VERDICT_BITS: [{"test_id": "a", "variant": "", "block": 0, "passing": 1}]},
    ],
    ids=["nothing", "changes and no breakage", "verdicts and no commit of the history"],
)
def test_a_history_with_nothing_to_tell_has_a_report(report, tmp_path, tables):
    publish_rows(tmp_path, date(2026, 3, 1), tables)
    assert report().tests == {}
