import random
import zlib

import pytest

from flakypipe.core import credentials, privacy
from flakypipe.core.privacy import mask_name, mask_text
from flakypipe.core.signatures import as_stored, hint, signature, withheld

WORD = "Made" + "UpWord"
RANDOM = "a1B2c3D4e5" * 10
SURROUNDINGS = [
    "cannot reach postgres://admin:{}@db/shop",
    "redis://:{}@cache.example.org:6379/0",
    "amqp://ada@example.org:p@{}@broker",
    "https://ci:a/{}#1@host",
    "https://{0}{0}@host/repo.git",
    "root:{}@tcp(db:3306)/shop",
    "jdbc:oracle:thin:scott/{}@db:1521",
    "Server=db;User Id=sa;Password={};Encrypt=true",
    "Driver=x;PWD={{a;b {}}};",
    "login(user='ci', password='{}') was refused",
    "password = 'two words {}'",
    "password: {} was refused",
    "password=a,b&{}",
    "password: 'cut off {}",
    "pass\x1b[1mword\x1b[0m={}",
    "token: {}",
    "password=SecretStr('{}')",
    "password: str = '{}'",
    "'token': ['{}']",
    'password=a"{}',
    'setPassword("{}")',
    "[('password', '{}')]",
    '{{"name": "password", "value": "{}"}}',
    "Incorrect API key provided: {}7.",
    "login with password {}7 failed",
    "STRIPE_KEY={}",
    "user=ci pass={}",
    "cookies={{'sid': '{}'}}",
    "https:\\/\\/ci:{}@host",
    "db=postgres%3A%2F%2Fci%3A{}%40db",
    "invalid token: {}",
    '{{"client_secret": "a\\"{}"}}',
    '{{\\"apiKey\\":\\"{}\\"}}',
    "{{:password=>'{}'}}",
    "env['DB_PASS'] = b'{}'",
    "AWS_SECRET_ACCESS_KEY={}",
    "<password>{}</password>",
    "GET /a?access_token={}&page=2",
    "GET /a?next=b%3Ftoken%3D{}",
    "GET /a?X-Amz-Signature={}",
    "deploy --api-key {} --fast",
    "Command '['psql', '--password', '{}']' failed",
    "java -Ddb.password={} -jar a.jar",
    "curl -s -u ci:{} https://host",
    "mysql -u root -p{} shop",
    "docker login -u ci -p {}",
    "get(url, auth=('ci', '{}'))",
    "CREATE USER ci PASSWORD '{}'",
    "Authorization: Basic {}",
    'Authorization: Digest username="ci", response="{}"',
    "{{'Authorization': 'Token {}'}}",
    "[(b'authorization', b'Token {}')]",
    "map[Authorization:[Token {}]]",
    "sent Bearer {}",
    "Set-Cookie: a=b; id={}; Path=/",
    "X-Api-Key: {}",
    "API_KEY_PROD={}",
    "DB_PASSWORD_EU_WEST={}",
    "{{'STRIPE_SECRET_KEY_2': '{}'}}",
    "apiKeyProd: {}",
    "api_key_for_billing={}",
    "GITHUB_PAT={}",
    "githubPat: '{}'",
    "NEXUS_PSW={}",
    "Invalid token '{}'",
    'wrong API key "{}" for ci',
    "assert '{0}' == 'x'\n +  where '{0}' = Settings().api_key\n +  and 1 = f()",
    "assert '{0}' is None\n +  where '{0}' = <function getenv at 0x7f>('DB_PASSWORD')",
    "assert 'x' == '{0}'\n +  and   '{0}' = get_token()",
    "login(password='{0}') failed: {0} is wrong",
    '[["x-api-key","{}"]]',
    '[["accept","*/*"],["authorization","Token {}"]]',
    "[\n  [ 'accept', 'a' ],\n  [ 'token', '{}' ]\n]",
    "['Host', 'shop', 'X-Auth-Token', '{}']",
    "['deploy', '--db_password', '{}']",
    '[\n  "--token",\n  "{}"\n]',
    "[deploy, --api-key, {}]",
    "['vault', '-token', '{}']",
    "['mysql', '-u', 'root', '-p', '{}']",
    "['curl', '-u', 'ci:{}']",
    "deploy --pass {} --key {{}}",
    "deploy --key {}",
    "Max retries exceeded with url: /services/T0000/B0000/{}",
    "POST /api/webhooks/123456789/{0}{0}",
    "POST /bot123456:{0}{0}/sendMessage",
    "SLACK_WEBHOOK_URL=https://chat/hooks/{}",
    "-----BEGIN RSA PRIVATE" + " KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN PRIVATE" + " KEY-----\\n{}",
]
TOKENS = [
    "ghp_" + RANDOM[:36],
    "ghp_" + "a" * 36,
    "github_pat_" + RANDOM[:82],
    "glpat-" + RANDOM[:20],
    "AKIA" + RANDOM[:16].upper(),
    "xoxb-" + "1234567890-1234567890-" + RANDOM[:24],
    "https://hooks.slack.com/" + "services/T0000/B0000/" + RANDOM[:24],
    "sk_live_" + RANDOM[:40],
    "sk-ant-" + RANDOM[:90],
    "AIza" + RANDOM[:35],
    "npm_" + RANDOM[:36],
    f"SG.{RANDOM[:22]}.{RANDOM[:43]}",
    f"eyJ{RANDOM[:17]}.eyJ{RANDOM[:30]}.{RANDOM[:43]}",
]
ORDINARY = [
    "assert 'a' == 'b'",
    "KeyError: 'password'",
    "assert token == 'abc'",
    "assert user.password is None",
    "SyntaxError: Unexpected token '<'",
    "unexpected token: RPAREN",
    "InvalidToken: Signature has expired",
    "password: must not be blank",
    "Session(token=None, max_tokens=5)",
    "--- PASS: TestLogin",
    "tests.test_token::test_password: AssertionError",
    "Bearer token is missing",
    "Basic authentication failed",
    "PWD=/home/ci",
    "GET http://localhost:8080/@scope/name",
    "commit 6b7e5ff0a1b2c3d4e5f60718293a4b5c6d7e8f90 is not 123e4567-e89b-12d3-a456-426614174000",
    "java.lang.IllegalArgumentException at TestHTTP2Server_v2.run",
    "duplicate key: 17",
    "cannot fetch token: 503 Service Unavailable",
    "cannot check password: connection refused",
    "pass=3 fail=1",
    "TOKEN_URL=/oauth2/v1 TOKEN_TTL=300 PASSWORD_MIN=8 token_count=12 PATH=/bin file_pat=a1b2c3",
    "PASSWORD_TOO_SHORT: pick another",
    "test_password_reset: AssertionError",
    "token_created_at=2026-03-01",
    "Unexpected token 'export'",
    'secret "registry" not found',
    "assert 'ada' == 'bob'\n +  where 'ada' = Token().owner",
    "fields ['token', 'refreshToken', 'name']",
    "['pytest', '-p', 'no:cacheprovider', '-k', 'slow']",
    "openssl --key server1.pem",
    "GET /services/billing/invoices/17",
    "missing keys ['password', 'email']",
]


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
def test_a_secret_is_known_by_what_stands_next_to_it(surroundings):
    masked = mask_text(f"Error: {surroundings.format(WORD)}")
    assert WORD not in masked
    assert masked.startswith("Error: ")


@pytest.mark.parametrize("number", range(len(TOKENS)))
def test_a_token_is_known_by_its_form(number):
    assert mask_text(f"é got {TOKENS[number]}, sorry") == "é got <secret>, sorry"


@pytest.mark.parametrize("message", ORDINARY)
def test_ordinary_messages_are_left_alone(message):
    assert mask_text(message) == message


def test_only_the_secret_goes():
    assert mask_text(f"pg://ci:{WORD}@db.example.org/a?token={WORD}&b=1 (password={WORD}) refused") == (
        "pg://ci:<secret>@db.example.org/a?token=<secret>&b=1 (password=<secret>) refused"
    )


def test_masked_names_stay_distinct():
    first, second = mask_name("e2e ada@example.org"), mask_name("e2e bob@example.org")
    assert mask_name(first) == mask_text(first) == first != second
    assert "ada@" not in first
    assert mask_name("main") == "main"


def test_colours_do_not_hide_an_address():
    assert mask_text('Expected "ann@\x1b[7mexample\x1b[27m.com"') == 'Expected "<address>"'


def test_masked_text_and_its_signature_have_nothing_left_to_mask():
    pieces = [*"@.:=/'\"\\ \n\0\x1b<>,\ud800", "\x1b[1m", "#x1B[", "%40", "com", "12:30", "x" * 190, "token", "://"]
    pieces += [*TOKENS, *(each.format(WORD) for each in SURROUNDINGS[::4])]
    chance = random.Random(1)
    for _ in range(1000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 12)))
        masked = mask_text(text)
        assert mask_text(masked) == masked
        assert mask_text(signature(text)) == signature(text) == signature(masked)


@pytest.mark.parametrize("piece", ["token=", "://a:", "eyJ", "sk-", "a@", "curl ", "\x1b]", "password='\\", "cookie:="])
def test_long_repetitive_text_does_not_hang(piece):
    assert mask_text(piece * 30_000 + " \nada@example.org").endswith(("<address>", "<secret>"))


def test_a_withheld_message_still_tells_failures_apart():
    stand_in = withheld("Timeout after 3 s")
    assert "Timeout" not in stand_in
    assert stand_in == withheld("Timeout after 45 s") == withheld(stand_in) == signature(stand_in) != withheld("Other")
    assert (hint(stand_in), hint(withheld("Other"))) == ("waiting and sleeping", "")
    assert withheld(" ") == ""


def test_a_fresh_signature_is_found_in_either_form():
    fresh = signature("Timeout after 3 s")
    for stored in ({fresh}, {withheld("Timeout after 9 s")}):
        assert as_stored(fresh, stored) in stored
        assert as_stored("KeyError", stored) not in stored


def test_the_version_changes_with_the_rules():
    rules = [privacy.ADDRESS_PATTERN, privacy._ESCAPE.pattern, *(rule for _, rule in credentials._RULES)]
    digest = zlib.crc32(repr([rules, credentials._token_patterns()]).encode())
    assert (privacy.MASKING_VERSION, digest) == (2, 1769458919), "Raise MASKING_VERSION, then write both values here."
