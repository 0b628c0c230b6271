from datetime import date

from flakypipe.tables.published import REJECTED_INPUTS
from tests.support.pipeline import publish_rows


def test_a_secret_in_an_earlier_release_stays_off_the_page(report, tmp_path):
    reason = "cannot reach postgres://admin:{}@db/shop".format("MadeUp" + "Word")
    publish_rows(tmp_path, date(2026, 3, 1), {REJECTED_INPUTS: [{"path": "a.csv", "reason": reason}]})
    text = report().text("quality")
    assert "cannot reach" in text
    assert "MadeUp" not in text
