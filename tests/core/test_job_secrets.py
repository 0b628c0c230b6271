import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from flakypipe.core.identity import are_normal, normalise
from flakypipe.core.job_secrets import masking_secrets_of, secrets_of, without
from flakypipe.core.lookup import same_as
from flakypipe.core.privacy import mask_id, mask_text
from flakypipe.core.signatures import signature, wording

WORD = "Made" + "UpWord77"
AWKWARD = "Made<Up>&W\"o'r\\d/ +é😀77"


def masked(text, **environment):
    return without(secrets_of(environment), text)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, WORD) for name in ("DB_PASSWORD", "PGPASSWORD", "API_KEY_PROD", "GH_PAT", "NEXUS_PSW", "npm_token")),
        *((name, WORD) for name in ("STRIPE_KEY", "MYSQL_PWD", "BASIC_AUTH", "APIKEY", "CLIENT_SECRET_2")),
        ("DB_PASSWORD", f'"{WORD}"\n'),
        ("DATABASE_URL", f"postgres://ci:{WORD}@db/shop"),
        ("JAVA_OPTS", f"-Xmx1g -Ddb.password={WORD}"),
        ("GOOGLE_CREDENTIALS", json.dumps({"type": "user", "client_secret": WORD}, indent=1)),
    ],
)
def test_a_secret_is_known_by_its_variable(name, value):
    assert masked(f"got {WORD}.", **{name: value}) == f"got ***masked-{name}***."


@pytest.mark.parametrize(
    ("name", "value", "part"),
    [
        ("SLACK_WEBHOOK", "https://chat.example.org/hooks/{}", WORD * 2),
        ("DEPLOY_KEY", "first line\n{}\nlast line", WORD * 2),
        ("ANYTHING", "{}", "ghp_" + "a1B2" * 9),
        ("AWS_SECRET_ACCESS_KEY", "{}", f"/{WORD}/{WORD}"),
    ],
)
def test_the_telling_part_of_a_value_is_masked_by_itself(name, value, part):
    assert masked(f"({part})", **{name: value.format(part)}) == f"(***masked-{name}***)"


@pytest.mark.parametrize(
    "environment",
    [
        *({"DB_PASSWORD": value} for value in ("true", "1", "test", "postgres", "test_password", "$(DB_PASSWORD)")),
        {"GOOGLE_APPLICATION_CREDENTIALS": "/home/ci/key1.json"},
        {"TOKEN_FILE": "token1.txt"},
        {"PWD": "/home/ci/Shop2"},
        {"TOKENIZER": "bert-base-2"},
        {"CACHE_KEY": "linux-py311"},
        {"SECRET_TOKEN_URL": "https://login.example.org/oauth2/token"},
        {"LAYOUT_KEY": "compact"},
        {"DB_PASSWORD": "webshop", "DB_USER": "webshop"},
    ],
)
def test_settings_and_placeholders_are_no_secrets(environment):
    assert secrets_of(environment) == []


@pytest.mark.parametrize(
    "spell",
    [
        html.escape,
        quote,
        quote_plus,
        lambda text: quote(quote(text, safe="")),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1].replace("<", "\\u003c").replace("/", "\\/"),
        lambda text: html.escape(repr(text)[1:-1]).encode("ascii", "xmlcharrefreplace").decode(),
        lambda text: repr(text.encode())[2:-1],
        lambda text: text.encode("unicode_escape").decode(),
    ],
)
def test_an_escaped_secret_is_masked(spell):
    assert masked(f'"{spell(AWKWARD)}"', TOKEN=AWKWARD) == '"***masked-TOKEN***"'


@pytest.mark.parametrize("user", ["", "a:", "ci:", "bob:"])
def test_base64_is_masked_wherever_the_secret_starts(user):
    before, _, after = masked(base64.b64encode(f"{user}{WORD}".encode()).decode(), TOKEN=WORD).partition("***masked-")
    assert len(before) <= len(user) * 4 / 3 + 1
    assert len(after.removeprefix("TOKEN***").rstrip("=")) <= 1


def test_both_ends_of_an_abbreviated_secret_are_masked():
    assert masked("'MadeUpWo...Word77' MadeUp", TOKEN=WORD) == "'***masked-TOKEN***...***masked-TOKEN***' MadeUp"


def test_a_long_piece_of_a_token_is_masked():
    token = "Qx7Zk29fLmWv8Tn" + "B4cYh6RdJ3sPgA5"
    assert masked(f"- {token[5:20]}! {token[:8]}", TOKEN=token) == f"- ***masked-TOKEN***! {token[:8]}"


def test_a_plain_word_is_masked_only_where_it_stands_alone():
    names = "swordfish.api test_swordfish src/swordfish swordfishes"
    assert masked(f"{names} 'swordfish'", TOKEN="swordfish") == f"{names} '***masked-TOKEN***'"


def test_an_id_loses_the_jobs_secret_but_no_plain_word():
    with masking_secrets_of({"TOKEN": WORD, "DB_PASSWORD": "swordfish"}):
        assert not are_normal(["a", f"t[{WORD}]"])
        assert normalise(f"t[{WORD}-swordfish]") == "t[***masked-TOKEN***-swordfish]"
        assert mask_text(f"{WORD} or swordfish") == "<secret> or <secret>"
    assert mask_text(WORD) == WORD


@pytest.mark.parametrize("reduced", [signature, wording])
def test_a_message_that_was_seen_before_still_loses_the_jobs_secret(reduced):
    assert reduced("got swordfish") == "got swordfish"
    with masking_secrets_of({"DB_PASSWORD": "swordfish"}):
        assert reduced("got swordfish") == "got <secret>"
    assert reduced("got swordfish") == "got swordfish"


def test_masked_ids_stay_distinct_and_can_be_looked_up():
    ids = [f"tests.test_db::test_connects[postgres://ci:{WORD}{number}@db]" for number in range(2)]
    first, second = map(mask_id, ids)
    assert WORD not in first
    assert mask_id(first) == first != second
    assert (same_as(second, ids), same_as(mask_text(ids[0]), ids)) == (ids[1:], ids)


@pytest.mark.parametrize(
    "name", ["form password: rejects short ones", "Authorization: lets admins in", "test_mail[ada@example.org]"]
)
def test_a_title_that_speaks_of_secrets_is_left_alone(name):
    assert mask_id(name) == name
