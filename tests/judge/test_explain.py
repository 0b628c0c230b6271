import json
import re

import pytest

from flakypipe.cli.summary import print_summary


@pytest.fixture
def explain(story, cli):
    return lambda *arguments: cli("explain", *arguments, "--warehouse", story.store.uri)


def test_a_flaky_test_shows_its_marks_status_quarantine_and_messages(explain):
    output = explain("db/test_pool.py::test_retried", "--last", 10).output
    assert re.sub(r"waited \d+", "waited N", output).splitlines() == [
        "db/test_pool.py::test_retried",
        "  Status      flaky. It flaked in 3 of 194 verdicts in the window.",
        "  Flake rate  1.5% (95% interval 0.5% to 4.4%)",
        "  Cost        0 runs turned red, 8.0 s of reruns",
        "  Rule label  flaky, with 0 transitions in the window",
        "  Quarantine  since 2026-03-24. It has flaked repeatedly, so it must pass 294 times in a row. "
        "It has passed 2.",
        "  History     the last 10 of 194 verdicts",
        "    2026-03-24  PP~PPPP~PP",
        "  Message     2026-03-25, commit c197, run c197-0",
        "    TimeoutError: waited N ms",
        "  Flake messages",
        "             3  TimeoutError: waited # ms (hint: waiting and sleeping)",
        "",
        "Onset: Its flake rate rose from 0.0% to 11.1%. Suspects:",
        *("  12% c170", "  11% c169", "  10% c168", "  and 17 more"),
        "",
        "As of 2026-03-25. Verdicts, oldest first: ~ flaky, P passed.",
    ]


def test_the_json_says_what_the_text_does(explain):
    answer = json.loads(explain("bank/test_ledger.py::test_1", "--last", 7, "--format", "json").stdout)
    [variant], [breakage] = answer["variants"], answer["breakages"]
    assert (variant["status"], variant["verdicts"]) == ("broken", ["PASSED", *["FAILED"] * 6])
    assert (breakage["state"], breakage["tests"], breakage["suspects"][0]["commit"]) == ("open", 3, "c192")


def test_a_broken_test_shows_its_culprit_and_what_to_run_next(explain):
    output = explain("bank/test_ledger.py::test_1").output
    assert "2026-03-25  c194  breakage (p_breakage 1.00), likeliest culprit c192" in output
    assert "Run next    bank/test_ledger.py::test_0 on c192, to narrow 4 suspects" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["test_retried"], "Did you mean db/test_pool.py::test_retried?"),
        (["db/test_pool.py::test_retried", "--variant", "arm"], "has no variant 'arm'"),
    ],
)
def test_an_unknown_name_is_an_error_that_helps(explain, arguments, message):
    result = explain(*arguments)
    assert result.exit_code != 0
    assert message in result.output


def test_the_summary_lists_as_broken_now_only_tests_that_still_run(story, capsys):
    print_summary(story)
    lines = capsys.readouterr().out.splitlines()
    assert lines[lines.index("Broken now:") + 1 : lines.index("Flaky:")] == [
        "  ui/test_menu.py::test_first_failure",
        "  new/test_feature.py::test_never_passed",
        "  bank/test_ledger.py::test_0",
        "  and 3 more",
        "Broken, but not run for over 3 days: 1 test",
    ]
