import pytest

from flakypipe.exports.report.page import MOST_BYTES
from flakypipe.pipeline.audit.results import CheckResult, CheckResults
from flakypipe.tables.flakes import NEXT_RUNS, QUARANTINE
from flakypipe.tables.judged import EXTENSION_ATTRIBUTION, PROJECT_STATUS, SCORECARD, SUSPECTS, TESTS
from flakypipe.tables.published import MONTHLY_TRANSITIONS, OUTCOMES, REJECTED_INPUTS
from flakypipe.warehouse.keys import validation_key
from tests.support.releases import AS_OF, STEADY, publish_histories

# The last seven marks are the week of the first screen.
MONTH = {
    "broke a": "PPPPPPPPPPPPPPPPPPPPPPP PPPPBBB",
    "broke b": "PPPPPPPPPPPPPPPPPPPPPPP PPPPBBB",
    "mended": "PPPPPPPPPPPPPPPPPPPPBBB BPPPPPP",
    "mended long ago": "PPBBPPPPPPPPPPPPPPPPPPP PPPPPPP",
    "newly flaky": "PPPPPPPPPPPPPPPPPPPPPPP PfP~PPP",
    "always flaky": "PPPfPPPPPfPPPPPPfPPPPPP PfPPPPP",
    "calmed": "fP~P~P~PPPPPPPPPPPPPPPP PPPPPPP",
    "just a lull": "PPP~PPPPPP~PPPPPPPP~PPP PPPPPPP",
    "no longer run": "~P~P~P~PPPPPPPPPPPPPPP. .......",
    "timed out": "PPPPPPPPPPPPPPPPPPPPPPP PPPPPPT",
}
MONTH = {name: history.replace(" ", "") for name, history in MONTH.items()}


def chart_labels(page, element_id):
    return page.tree.get_element_by_id(element_id).xpath(".//*[contains(@class, 'role-mark')]/*/@aria-label")


def test_the_first_screen_tells_the_week(tmp_path, report):
    publish_histories(tmp_path, MONTH)
    page = report()
    assert page.text("broke") == (
        "What broke 2 tests are broken now 1 open breakage; 1 test blocked "
        "broke a With 1 other test · since Mar 28 Suspect c27 (100%) Run run 27 It went wrong timed out It is steady."
    )
    assert page.text("became-flaky") == (
        "What became flaky 1 test in 7 days 5 tests flaky in all; 0 in quarantine newly flaky 2 flakes since Mar 25 "
        "It went wrong"
    )
    assert page.text("recovered") == (
        "What recovered 1 breakage fixed in 7 days 1 test stopped flaking "
        "mended fixed Mar 25 calmed No flake since Mar 7"
    )
    # Two flakes on one commit count once.
    assert "17% of commits went red 5 of 30 in 30 days; 11 min of reruns" in page.text("cost")
    assert page.names("cost") == ["always flaky", "calmed", "newly flaky"]


def test_a_flake_before_the_window_or_a_quarantine_is_no_news(tmp_path, report):
    histories = {"flaked before": "f" + "P" * 40 + "fP", "held": "P" * 13 + MONTH["calmed"]}
    held = {"test_id": "held", "variant": "", "since": AS_OF, "reason": "It flaked."}
    publish_histories(tmp_path, histories, more={QUARANTINE: [held]})
    page = report()
    assert page.names("became-flaky") == page.names("recovered") == []


def test_strips_show_each_verdict_by_its_cause(tmp_path, report):
    publish_histories(tmp_path, {"test": "P.TiPf~PuPBB.P!"})
    page = report()
    assert [page.data["cells"][int(cell)] for cell in page.tests["test"]["strip"]] == [
        *("passed", "absent", "blocked", "infrastructure", "passed", "flake", "flake", "passed", "unknown", "passed"),
        *("breakage", "breakage", "absent", "passed", "edge"),
    ]
    assert [(event["cause"], event["reason"]) for event in page.tests["test"]["events"]] == [
        ("edge", "Judged breakage."),
        ("breakage", "Judged breakage."),
        ("unknown", "Judged unknown."),
        ("flake", "It failed 1 time and passed 1 time on this commit."),
        ("flake", "Judged flake."),
        ("infrastructure", "Judged infrastructure."),
        ("blocked", "It neither passed nor failed: aborted by tool."),
    ]


def test_where_commits_share_a_column_the_worst_shows_and_a_breakage_has_its_own(tmp_path, report):
    publish_histories(tmp_path, {"test": "P" * 300 + "~B~" + "Pu~" + "P" * 294}, hours_apart=1)
    page = report()
    assert page.tests["test"]["strip"] == "1" * 100 + "4745" + "1" * 98
    assert "a column the worst of up to 3 commits." in page.text("grid")


def test_the_grid_puts_tests_that_failed_together_side_by_side(tmp_path, report):
    histories = {"a": "PPPPPBBP", "b": "PBBPPPPP", "c": "PPPPPBPP", "d": "PfPfPPPP", "e": "PPPiPPPP", "f": "PPPPPPPP"}
    publish_histories(tmp_path, histories)
    groups = report().tree.xpath("//*[@class='grid']/*[self::h3 or div]")
    assert [group.xpath(".//bdi/text()") or group.text for group in groups] == [
        *("Broke", ["b"], ["a", "c"]),
        *("Flaky", ["d"]),
        *("Other trouble", ["e"]),
    ]


def test_breakages_are_open_fixed_or_abandoned(tmp_path, report):
    histories = {"open": "P" * 38 + "BB", "fixed": "P" * 35 + "BBPPP", "deleted": "PBB"}
    more = {
        SUSPECTS: [{"breakage_id": "b38", "commit": f"c{number}", "blame": number / 1000} for number in (35, 36, 37)],
        NEXT_RUNS: [{"breakage_id": "b38", "test_id": "open", "variant": "", "commit": "c37"}],
    }
    publish_histories(tmp_path, histories, more=more)
    page = report()
    assert page.names("breakages") == ["open", "open", "fixed", "deleted"]
    assert page.text("breakage-b38").endswith(
        "c38 100% c37 3.7% c36 3.6% and 1 more suspect c35 3.5% To narrow it down, run on c37 open"
    )
    assert page.text("breakage-b35").startswith(
        "fixed Mar 26 First failed on c35 Broke 1 test. Fixed by c37 after 2.0 days"
    )
    assert page.text("breakage-b1").startswith(
        "abandoned Feb 20 First failed on c1 Broke 1 test. Not fixed, but no longer run"
    )
    assert page.names("broke") == ["open"]


def test_outcomes_trends_and_extensions(tmp_path, report):
    def outcome(day, name, owner, results):
        return {"day": day, "outcome": name, "owner": owner, "results": results, "duration_s": 0}

    more = {
        OUTCOMES: [
            outcome(AS_OF, "PASSED", None, 90),
            outcome(AS_OF, "PENDING", "infrastructure", 10),
            outcome(AS_OF.replace(month=1), "PENDING", "infrastructure", 999),
        ],
        MONTHLY_TRANSITIONS: [
            {"month": "2026-03", "keep_succeed": 99, "keep_failed": 0, "transitions": edges} for edges in (0, 2)
        ],
        EXTENSION_ATTRIBUTION: [
            {"month": month, "extension": extension, "commits": commits, "blame": 2.0}
            for month, extension, commits in (("2026-02", "py", 60), ("2026-03", "py", 40), ("2026-03", "sql", 2))
        ],
    }
    publish_histories(tmp_path, {"test": "PBPfPfP"}, more=more)
    page = report()
    assert "Pending infrastructure 10 10%" in page.text("outcomes")
    assert chart_labels(page, "months") == ["2026-03, breakage: 1", "2026-03, flake: 2"]
    assert chart_labels(page, "rates")[-1] == "2026-03, transitions: 2 in 200 steps, 10.00 per 1,000"
    assert chart_labels(page, "extensions")[-1] == "py: 4.0 breakages per 100 commits (1.6 to 10.3), from 100 commits"
    assert "These are the 1 most changed of 2." in page.text("extensions")


def test_projects_in_trouble_come_first(tmp_path, report):
    states = (("cart", "green", 1.0), ("docs", "uncertain", None), ("pay", "red", 0.0), ("web", "uncertain", 0.8))
    rows = [
        {"project": name, "state": state, "p_green": p_green, "tests": 2, "tests_not_run": 1, "reason": ""}
        for name, state, p_green in states
    ]
    publish_histories(tmp_path, {"test": "PP"}, more={PROJECT_STATUS: rows})
    text = report().text("projects")
    assert text.endswith("pay red 0% 2 1 docs uncertain – 2 1 web uncertain 80% 2 1 cart green 100% 2 1")


def test_the_scorecard_shows_the_judge_beside_its_baselines_or_says_why_not(tmp_path, report):
    sizes = {"failures": 90, "real_failures": 30}
    rows = [
        {"judge": judge, "precision": 0.5, "recall": 0.25, "f1": f1, **sizes}
        for judge, f1 in (("two in a row", 0.7), ("model", 0.6))
    ]
    publish_histories(tmp_path, {"test": "PP"}, more={SCORECARD: rows})
    assert "30 of 90" in (text := report().text("scorecard"))
    assert text.endswith("model 0.50 0.25 0.60 – two in a row 0.50 0.25 0.70 –")
    publish_histories(
        tmp_path, {"test": "PP"}, more={SCORECARD: [{"judge": "model", "note": "Too few reruns.", **sizes}]}
    )
    assert report().text("scorecard").endswith("Too few reruns.")


def test_rejected_inputs_and_failed_checks_are_shown(tmp_path, report):
    rejected = [{"path": "results.csv", "row": row, "reason": "No outcome."} for row in range(60)]
    draft = publish_histories(tmp_path, {"test": "PP"}, more={REJECTED_INPUTS: rejected})
    check = {
        "suite": "volume",
        "expectation": "",
        "is_blocking": False,
        "rows": 1,
        "unexpected_rows": 0,
        "observed": "3",
    }
    findings = [
        CheckResult(check="is usual", success=False, **check),
        CheckResult(check="is known", success=True, **check),
    ]
    draft.store.write(validation_key(draft.release.release_id), CheckResults.dump_json(findings))
    text = report().text("quality")
    assert 'Check failed: volume "is usual": found 3. 1 of 2 checks passed' in text
    assert "60 rejected inputs" in text
    assert "results.csv 49 No outcome. These are the first 50." in text


def test_100_000_tests_stay_under_5_mb_and_the_page_says_what_it_left_out(tmp_path, report):
    def many(status, count, **columns):
        return [{**STEADY, "test_id": f"{status} {number}", "status": status, **columns} for number in range(count)]

    flaky = {f"{'suite.' * 300}flaky {number}": "Pf" * 9 + "P" for number in range(1000)}
    others = [*many("healthy", 93_999), *many("broken", 5000), *many("flaky", 1, red_runs=500)]
    publish_histories(tmp_path, flaky, message="é<" * 200, more={TESTS: others})
    page = report()

    assert page.file.stat().st_size < MOST_BYTES == 5_000_000
    listed = [test["status"] for test in page.tests.values()]
    assert 200 < len(listed) < 1000
    assert page.names("tests")[0] == "flaky 0"
    assert listed.count("flaky") > listed.count("broken") > 0
    assert page.text("left-out").startswith(
        f"This page lists {len(listed)} of 100,000 tests. It leaves out 93,999 healthy, "
        f"{5000 - listed.count('broken'):,} broken, {1001 - listed.count('flaky')} flaky."
    )
    assert "5,000 tests are broken now" in page.text("broke")


@pytest.mark.parametrize("history", ["PBB" + "." * 40, "P"])
def test_a_history_with_little_to_tell_has_no_gaps(tmp_path, report, history):
    publish_histories(tmp_path, {"test": history})
    text = " ".join(report().tree.find(".//main").itertext())
    assert not {"None", "nan", "nan%"}.intersection(text.split())
    assert "No input was rejected." in text
