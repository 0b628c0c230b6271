import json
import re
from datetime import UTC, date, datetime, timedelta

import pytest
from click.testing import CliRunner

from flakypipe.tables.news import EVENTS
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.retention import clean
from tests.support.pipeline import publish_rows

DAY = date(2026, 3, 30)


def event(text, days_ago=0, kind="breakage", owner=""):
    return {"event_id": text, "day": DAY - timedelta(days=days_ago), "kind": kind, "owner": owner, "text": text}


@pytest.fixture
def night(cli, tmp_path, webhook):
    """Publish these events and notify. Returns the path and the text of each message that was taken."""

    def run(events, *flags, days_later=0, exit_code=0):
        publish_rows(tmp_path, DAY + timedelta(days=days_later), {EVENTS: events})
        webhook.got.clear()
        run.result = cli("notify", "--warehouse", tmp_path, "--to", f"{webhook.url}/all", *flags)
        assert run.result.exit_code == exit_code, run.result.output
        return [(each["path"], each["message"]) for each in webhook.got]

    return run


def test_a_first_run_sends_the_last_week_and_a_later_one_all_that_it_missed(night):
    events = [event("old", 7), event("recent", 6)]
    assert night(events, "--dry-run") == []
    assert "recent" in night.result.stderr
    assert night(events) == [("/all", "recent")]
    assert night(events, days_later=1) == []
    assert night([*events, event("while it was off", -2)], days_later=20) == [("/all", "while it was off")]


def test_events_go_to_their_owners_and_the_rest_to_the_default(night, webhook, monkeypatch):
    routes = {"@Shop/Pay": f"{webhook.url}/pay", "shop/cart": [f"{webhook.url}/cart", f"{webhook.url}/pay"]}
    monkeypatch.setenv("FLAKYPIPE_NOTIFY_OWNERS", json.dumps(routes))
    events = [event("a", owner="@shop/cart @shop/pay"), event("b"), event("c", owner="@shop/pay @shop/web")]
    sent = sorted((path, text[0]) for path, text in night(events))
    assert sent == [("/all", "b"), ("/all", "c"), ("/cart", "a"), ("/pay", "a"), ("/pay", "c")]
    # The breakage has grown into another team's tests.
    assert night([event("b", owner="@shop/pay")]) == [("/pay", "b\nOwners: @shop/pay")]


def test_a_failed_delivery_is_tried_again_and_holds_up_no_other(night, webhook):
    webhook.down = {"/secret-path"}
    events, second = [event("a")], f"{webhook.url}/secret-path"
    assert night(events, second) == [("/all", "a")]
    assert "Destination 2 (json://) did not take 1 event" in night.result.stderr
    assert "secret-path" not in night.result.output
    assert webhook.refused == 2
    assert night(events, second, "--strict", exit_code=1) == []
    webhook.down = set()
    assert night(events, "--to", second, days_later=10) == [("/secret-path", "a")]
    assert night(events, second, days_later=10) == []


def test_names_mention_nobody(night):
    text = "test[@everyone <!channel> <@U12> <#C3> <at>x</at> [see](http://a.invalid)]"
    [(_, message)] = night([event(text)])
    assert message.replace("\N{ZERO WIDTH SPACE}", "") == text
    assert re.findall(r"@\w|<[!#]|<at>|\]\(", message) == []


def test_a_flood_of_one_kind_is_one_message(night):
    events = [event(f"test {n:02} entered\nWhy", kind="quarantine") for n in range(40)]
    [(_, first), (_, digest)] = night([event("broke"), *events])
    assert (first, digest.splitlines()[1], digest.splitlines()[-1]) == ("broke", "  test 39 entered", "  and 15 more")
    assert night(events) == []


def test_a_message_over_the_services_limit_is_split(night, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 2000)
    events = [event(f"test {n:02} {'x' * 200}", kind="quarantine") for n in range(25)]
    parts = [text for _, text in night(events)]
    assert max(map(len, parts)) <= 2000
    assert all(each["text"][:7] in "".join(parts) for each in events)
    assert night(events) == []


def test_webhooks_and_json_carry_the_events_fields(night, webhook):
    night([event("a", owner="@shop/pay")], "--format", "json")
    fields = {"event_id": "a", "kind": "breakage", "day": "2026-03-30", "owner": "@shop/pay"}
    assert fields.items() <= webhook.got[0]["events"][0].items()
    assert (fields | {"is_sent": True}).items() <= json.loads(night.result.stdout)["events"][0].items()


def test_a_run_that_is_sending_keeps_others_off_until_its_claim_lapses(night, tmp_path):
    night([])
    [file] = tmp_path.glob("notifications/*.json")
    for minutes, sent in ((1, []), (5, [("/all", "a")])):
        claim = {"claimed_at": (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()}
        file.write_text(json.dumps(json.loads(file.read_text()) | claim))
        assert night([event("a")]) == sent


def test_a_url_that_cannot_be_used_is_refused_without_being_shown(night):
    assert night([event("a")], "nosuch://secret-path", exit_code=1) == []
    assert "cannot use destination 2 (nosuch://)" in night.result.stderr
    assert "secret-path" not in night.result.output


def test_the_nightly_job_remembers_in_the_bucket_and_passes_with_nothing_to_do(bucket, webhook):
    from jobs.notify import job

    def run(**variables):
        assert CliRunner().invoke(job, env={"FLAKYPIPE_WAREHOUSE": f"{bucket}/warehouse", **variables}).exit_code == 0

    publish_rows(f"{bucket}/warehouse", DAY, {})
    run(FLAKYPIPE_NOTIFY_TO=webhook.url)
    publish_rows(f"{bucket}/warehouse", DAY, {EVENTS: [event("a")]})
    run()
    for down in ({"/"}, set(), set()):
        webhook.down = down
        run(FLAKYPIPE_NOTIFY_TO=webhook.url)
        clean(Warehouse(f"{bucket}/warehouse"), keep_releases=1, grace=timedelta(days=-1))
    assert (webhook.refused, [each["message"] for each in webhook.got]) == (2, ["a"])
