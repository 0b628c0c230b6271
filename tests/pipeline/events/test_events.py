from datetime import timedelta

import pytest

from flakypipe.history.renames import moves_of
from flakypipe.history.timeline import Timeline
from flakypipe.pipeline.events.recording import record_events
from flakypipe.pipeline.status.quarantine import Flakes, entries_and_releases, quarantine_periods, with_fixes
from flakypipe.tables.flakes import JUDGED_VERDICTS, QUARANTINE
from flakypipe.tables.inputs import MARKS
from flakypipe.tables.judged import FAILURES, SUSPECTS
from flakypipe.tables.news import COMMIT_TITLES, EVENTS
from tests.support.github import TOKEN, StandIn, junit, sha
from tests.support.pipeline import START, in_process, run_pipeline
from tests.support.releases import AS_OF, END, publish_histories


@pytest.fixture
def events(tmp_path):
    """Of spelled-out histories, in order."""

    def of(histories, more=None, change=None, message="It went wrong", **settings):
        draft = publish_histories(tmp_path, histories, more=more, message=message)
        for table, changed in (change or {}).items():
            rows = [changed(row) for row in draft.read(table).to_pylist()]
            draft.put(table, draft.read(table).from_pylist(rows, table.schema))
        context, flakes = in_process(draft, **settings), Flakes(Timeline.of(draft), moves_of(draft))
        replayed = with_fixes(
            quarantine_periods(flakes.rows, context.settings), flakes.names.table(), draft.read(MARKS)
        )
        record_events(context, entries_and_releases(replayed, flakes.passes))
        return draft.read(EVENTS).sort_by([(name, "ascending") for name in EVENTS.order]).to_pylist()

    return of


def column(rows, name):
    return [row[name] for row in rows]


def test_a_breakage_keeps_its_event_as_it_grows_is_renamed_and_is_fixed(events):
    [first] = events({"m": "PPBB"})
    renamed = dict.fromkeys((FAILURES, SUSPECTS), lambda row: row | {"breakage_id": "another hash"})
    [grown] = events({"a joins late": "PP.BB", "b": "PPBBB", "m": "PPBBB"}, change=renamed)
    assert (grown["event_id"], grown["breakage_id"]) == (first["event_id"], "another hash")
    assert column(events({"b": "PPBBBP", "m": "PPBBBB"}), "kind") == ["breakage"]
    broke, fixed = events({"b": "PPBBBPP", "m": "PPBBBBP"})
    assert (broke["event_id"], fixed["kind"], fixed["day"]) == (first["event_id"], "fix", AS_OF)
    assert fixed["text"] == "Fixed by commit c6: 2 tests.\n  b\n  m\nBroken since 2026-03-26."


def test_a_breakage_tells_its_message_suspects_and_runs(events):
    more = {COMMIT_TITLES: [{"commit": "c2", "title": "Round taxes (#4)", "pull_request": 4}]}
    histories, url = {"a\nb": "PPBB"}, "https://git.invalid/a/b/commit/{commit}"
    [event] = events(histories, more, message="assert 1 == 2\n  ask zed@example.org", commit_url=url)
    assert event["text"].splitlines() == [
        *("Commit c2 broke 1 test.", "  a\\nb", "Message of a\\nb:", "  assert 1 == 2", "    ask <address>"),
        *("Suspects, with their share of the blame:", "  100% c2 Round taxes (#4) https://git.invalid/a/b/pull/4"),
        *("Failing runs:", "  run 2", "  run 3"),
    ]
    assert "wrong" not in repr(events(histories | dict.fromkeys("xyz", "PiPP"), publish_messages=False))


def test_a_break_from_outside_blames_nobody_and_is_one_event_before_and_after_the_next_commit(events):
    still_open = {JUDGED_VERDICTS: lambda row: row | {"is_open": True}}
    [early] = events({"a": "PP!"}, change=still_open)
    [late] = events({"a": "PP!O"}, change=still_open)
    assert early["event_id"] == late["event_id"]
    assert early["text"].startswith("Something outside the repository broke 1 test.")
    assert "Suspect" not in late["text"]


def test_an_outage_is_one_event_however_long_it_lasts(events):
    found = events({"a": "PiiiPPiP", "b": "PiiiPPPP", "c": "PiiiPPPP", "(job) x": "PPPPPPPI"})
    assert [row["text"].splitlines()[0] for row in found] == [
        "An outage stopped 3 tests on 3 commits, from c1.",
        "An outage stopped 1 test on 1 commit, from c7.",
    ]


def test_tests_that_are_stopped_in_every_run_do_not_hide_an_outage(events):
    routine = {f"routine {n}": "P" + "I" * 50 for n in range(3)}
    found = events(routine | {f"struck {n}": "P" * 45 + "IIPPPP" for n in range(9)})
    assert [row["text"].splitlines()[0] for row in found] == [
        "An outage stopped 3 tests on 30 commits, from c1.",
        "An outage stopped 12 tests on 2 commits, from c45.",
    ]


def test_every_quarantine_period_has_its_entry_and_release(events):
    history = "~~" + "P" * 20 + "~~PP"
    held = {"test_id": "a", "variant": "", "since": AS_OF, "reason": "", "is_forced": False}
    found = events(
        {"a": history, "banned": history, "no room": "P" * 22 + "~~PP"},
        {QUARANTINE: [held]},
        quarantine_forbid=["ban*"],
    )
    assert [(row["kind"], row["test_id"], (AS_OF - row["day"]).days) for row in found] == [
        *(("quarantine", "a", 24), ("release", "a", 4), ("quarantine", "a", 2))
    ]
    fixed = {"kind": "fixed", "test_id": "a", "reason": "Mended.", "marked_at": END - timedelta(hours=30)}
    later = events({"a": history}, {MARKS: [fixed]})
    assert column(later, "event_id")[:3] == column(found, "event_id")
    assert later[3]["text"] == "a left quarantine.\nIt was marked as fixed."
    relapsed = events({"a": history[:-2] + "P~"}, {MARKS: [fixed], QUARANTINE: [held]})
    assert [(row["kind"], (AS_OF - row["day"]).days) for row in relapsed[3:]] == [("release", 1), ("quarantine", 0)]


def test_a_fix_that_is_marked_under_the_runners_own_id_gives_a_release(events):
    fixed = {"kind": "fixed", "test_id": "tests/test_a.py::test_it", "reason": "Mended.", "marked_at": END}
    found = events({"tests.test_a::test_it": "P~~P"}, {MARKS: [fixed]})
    assert column(found, "text")[1:] == ["tests.test_a::test_it left quarantine.\nIt was marked as fixed."]


def test_a_quarantine_notice_gives_the_message_and_the_run_of_its_flake(events):
    held = {"test_id": "a", "variant": "", "since": AS_OF, "reason": "", "is_forced": False}
    [entered] = events({"a": "P~P~P"}, {QUARANTINE: [held]}, message="Port in use", run_url="https://ci.test/{run_id}")
    assert entered["text"].endswith("on commit c3.\nMessage:\n  Port in use\nRun: https://ci.test/run%203")


def test_only_a_mute_that_will_run_out_soon_is_announced(events):
    def mark(test_id, days_left, kind="muted", days_ago=9):
        times = {
            "marked_at": END - timedelta(days=days_ago),
            "expires_at": days_left and END + timedelta(days=days_left),
        }
        return {"kind": kind, "test_id": test_id, "reason": "It hangs.", **times}

    marks = [mark(name, 1) for name in ("due", "renewed", "unmuted")]
    marks += [mark("far off", 9), mark("renewed", 9, days_ago=1), mark("unmuted", None, "unmuted", 1)]
    [event] = events({"due": "P"}, {MARKS: marks})
    assert (event["kind"], event["text"]) == (
        "mute_expiring",
        "The mute of due ends on 2026-04-01.\nIts reason: It hangs.",
    )


@pytest.mark.slow
def test_from_github_to_one_message_for_five_broken_tests_and_none_the_next_night(cli, tmp_path, webhook, monkeypatch):
    source, warehouse = tmp_path / "source", tmp_path / "warehouse"
    (tmp_path / "CODEOWNERS").write_text("/tests/test_tax.py @shop/tax\n")
    (tmp_path / "flakypipe.toml").write_text(f'[notify_owners]\n"@shop/tax" = "{webhook.url}/tax"')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with StandIn().started() as github:
        for commits in (range(36), range(36, 42)):
            for number in commits:
                run = github.run(
                    sha(number), START + timedelta(hours=4 * number), f"Merge pull request #{number} from zed/x"
                )
                message = "assert 3 == 4" if number >= 30 else None
                outcomes = {f"tests.test_tax::test_{n}": message for n in range(5)}
                outcomes |= {f"tests.test_other{n}::test_it": None for n in range(20)}
                for system in ("linux", "macos"):
                    github.artifact(run, f"junit-{system}", {"junit.xml": junit(outcomes)})
            assert cli("import-github", "acme/shop", "--to", source, "--api-url", github.url).exit_code == 0
            run_pipeline(source, warehouse, codeowners="CODEOWNERS")
            assert cli("notify", "--warehouse", warehouse, "--to", webhook.url).exit_code == 0
            [message] = webhook.got
    assert message["path"] == "/tax"
    assert message["message"].startswith(f"Commit {sha(30)} broke 5 tests (10 counting each variant).")
    assert f"100% {sha(30)} Merge pull request #30\nFailing runs:\n  9030\n" in message["message"]

    explained = cli("explain", "tests/test_tax.py::test_3", "--warehouse", warehouse).stdout
    assert "    assert 3 == 4\n" in explained
    assert "Merge pull request #30\n" in explained


@pytest.mark.parametrize("judge", ["model", "rule"])
@pytest.mark.parametrize("histories", [{}, {"a": "PP"}, {"never passed": "BB"}])
def test_a_quiet_history_has_no_events_and_a_lost_codeowners_file_costs_no_night(events, histories, judge):
    assert events(histories, judge=judge, codeowners="no/such/CODEOWNERS") == []
