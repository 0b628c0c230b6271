from datetime import date

import pytest

from flakypipe.cli.summary import print_summary
from flakypipe.tables.judged import TESTS
from tests.support.pipeline import publish_rows
from tests.support.releases import END, publish_histories

BY_RULE = {"test_id": "a", "variant": "", "rule_label": "stable", "is_gone": False, "last_result_at": END}


@pytest.mark.parametrize("tests", [[], [BY_RULE]], ids=["none", "one"])
def test_the_rule_judges_summary_has_no_quarantine(tmp_path, capsys, tests):
    print_summary(publish_rows(tmp_path, date(2026, 3, 1), {TESTS: tests}))
    assert "quarantine" not in capsys.readouterr().out


def test_the_models_summary_counts_an_empty_quarantine(tmp_path, capsys):
    print_summary(publish_histories(tmp_path, {"a": "PfP"}))
    assert capsys.readouterr().out.splitlines()[2:5] == [
        "  1 test: 1 flaky",
        "  1 failure: 1 flake",
        "  0 tests in quarantine",
    ]
