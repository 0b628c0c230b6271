"""Find secrets in text: vendors' tokens by the rules of detect-secrets, and other secrets by the text next to them.

Nothing is masked only because it looks random: hashes and ids distinguish one failure from another.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module

SECRET_MASK = "<secret>"
_SHORTEST_REPEATED, _MOST_REPEATED = 7, 50

# These plugins of detect-secrets have patterns that match a token by its form, and match no ordinary name.
_PLUGINS = {
    "aws": "AWSKeyDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "openai": "OpenAIDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
    "twilio": "TwilioKeyDetector",
}
# detect-secrets lacks these tokens.
_OTHER_TOKENS = (
    r"github_pat_\w{22}|gh[pousr]_[A-Za-z0-9]{20}|AIza[\w-]{35}|GOCSPX-[\w-]{20}|ya29\.[\w.-]{20}|AKCp[A-Za-z0-9]{40}"
    r"|\b(?:sk-(?:ant|proj|svcacct)-|dckr_pat_|hv[sb]\.|xapp-\d-|xox[a-z]-\d|gl[a-z]{2,5}-[\w-]*[A-Z\d])[\w-]{16}"
    r"|\b(?:npm|hf|whsec|shp(?:at|ss|ca)|do[por]_v1|[rs]k_(?:test|live))_[A-Za-z0-9]{20}|\bsk-[A-Za-z0-9]{32}"
)
_PLAIN = re.compile(r"\d+|(?=.{,19}\Z)(?:[A-Z]?[a-z]+|[A-Z]+)(?:[ _.-](?:[A-Z]?[a-z]+|[A-Z]+))*")
_WORDS = re.compile(r"[A-Z]?[a-z]{1,15}(?:[ ,].*)?")
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{16,}")
_NAME_OR_HASH = re.compile(r"(?:[A-Z]?[a-z]{1,15}+(?![a-z])|_)++|[0-9a-f-]++")

_PASSWORD = r"pass(?:words?|wd|phrase|code)|pwd|_pw|(?:[_.]|store|key)pass"
_NAME = (
    rf"(?:{_PASSWORD}|secret|token|jwt|credentials?|_auth|_psw|_creds|webhook[_-]?url|sess(?:ion)?[_-]?id|(?-i:_KEY)"
    r"|(?-i:(?:_|\b)PAT)|(?:github|gh|gitlab|azure|devops|ado|docker)[_.-]?pat"
    r"|(?:api|access|account|secret|private|signing|encryption|master|license|subscription|auth|client)[ _.-]?key)"
    r"(?:\d|[_-]?(?:base|data|value|hash|confirmation))?"
)
_QUOTE = r"""(?:\\{0,7}["'`]|&quot;)"""
_QUOTED = rf"[bru]?(?P<quote>\"{{3}}|'{{3}}|{_QUOTE})(?P<quoted>(?:(?!(?P=quote))(?:\\.|.))*+)"
# Punctuation belongs to the value, unless the end, a space or the next field follows.
_BARE = r"""(?:[^\s"'&;,)\]}]|["'](?=\w)|[&;,)\]}]++(?![\w .-]{1,30}=|[\s"']|\Z))++"""
_NO_VALUE = r"(?:none|null|nil|undefined|true|false)(?![\w-])|<\w|[^\w\s]{0,8}+(?:\s|\Z)"
# These words start an error about a secret, not its value, as in `cannot fetch token: connection refused`.
_ERROR_WORD = (
    r"(?:must|is|was|required|field|too|not|no|missing|invalid|cannot|can't|should|expected|this|the|unable|failed"
    r"|error|eof|timeout|timed|connection|context|permission|expired|[45]\d\d):?(?!\S)"
)
_VALUE = rf"(?:(?:\w{{0,20}}[(\[]|\w{{1,20}} = )?{_QUOTED}|(?!{_NO_VALUE})(?P<bare>{_BARE}))"
_IS = rf"{_QUOTE}?\]?[ \t]{{0,8}}(?:=>|:=|=(?!=)|:(?!:))[ \t]{{0,8}}"
_NEXT_ITEM = rf"{_QUOTE},(?:\s|\\n){{0,40}}"
_NEXT_ARGUMENT = rf"(?:{_NEXT_ITEM}|,? {{1,8}})"
# A likely secret has letters with a digit, or a capital inside a word, unlike an ordinary word or a number.
_LOOKS_SECRET = (
    rf"(?=[bru]?{_QUOTE}?(?=[^\s\"']{{6}})(?![A-Z]\w{{0,40}}(?:Error|Exception)\b|[\d.]{{1,20}}[a-z]{{0,3}}\b)"
    r"[^\s\"',;]{0,64}?(?:[a-z]\d|\d[a-z]|(?-i:[a-z][A-Z])|[a-z][_-]\d{3}))"
)
# A suffix may follow a secret's name, as in API_KEY_PROD, unless it names something else, as in TOKEN_URL.
_SUFFIX = (
    r"(?:[_-]|(?-i:(?<=[a-z])(?=[A-Z])))(?!(?:file|path|dir|name|id|type|ur[il]|endpoint|count|len|length|size|ttl|expir"
    r"[a-z]{1,5}|timeout|version|field|prefix|index|mode|method|policy|enabled|required|alg|algorithm|error)s?(?![a-z]))"
    r"(?-i:[A-Z\d]{1,12}+(?![a-z])|[A-Z]?[a-z\d]{1,12}+)"
)
_STAGE = r"[_-]?(?:prod|production|staging|stage|dev|qa|uat|live|sandbox|old|new|primary|secondary|b(?:ase)?64|v?\d)"
# A short value after words such as "unexpected token" comes from a parser, and is not a secret.
_NO_PARSER_TOKEN = r"(?!(?:(?<=expected )|(?<=unknown )|(?<=illegal )|(?<=recognized ))token:? ?\S{0,15}(?!\S))"

# The nightly run's own messages often say "passed", so "pass" alone would trigger all of these rules.
_WORDS_OF_NAMES = (
    "passw|passph|passco|_pass|.pass|-pass|storepass|identified by|pwd|_pw|_psw|secret|token|jwt|cred|auth|sess|key"
    "|webhook|_pat|-pat|hpat|bpat|pat=|pat:"
)

# Each rule has words of which the lower-cased text must hold one, and a pattern whose last group is the secret.
_RULES = tuple(
    (frozenset(words.split("|")), pattern)
    for words, pattern in (
        (
            "private key",
            r"(-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z0-9 ]{1,40}-----|\Z))",
        ),
        ("%3a%2f", r"%3A%2F%2F[\w.-]{0,128}%3A([\w%.~+-]{1,256})%40"),
        (
            "://|:\\/",
            r""":\\?/\\?/[^\s/:"'\[]{0,128}:(?!\d{1,5}[\\/?,'>])([^\s@"]{1,512}+(?:@[^\s@/"',]{0,64}+(?=@)){0,8})@""",
        ),
        ("://", r"://([\w.~%+-]{20,512}+)@"),
        ("@tcp(|@unix(", r":([^\s:]{1,128})@(?:tcp|unix)\("),
        ("jdbc:oracle", r"jdbc:oracle:\w{1,8}:\w{1,64}/([^\s@]{1,128})@"),
        ("sig", r"[?&;](?:sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=-]{8,})"),
        # This matches a Slack webhook without its host. detect-secrets matches the whole address.
        ("/services/", r"(?<!https://hooks\.slack\.com)/services/(?-i:T[A-Z\d]{2,20})/([\w/]{8,})"),
        ("/workflows/|/triggers/", r"/(?:workflows|triggers)/(?-i:[TE][A-Z\d]{8,20})/([\w/]{16,})"),
        ("webhook", r"/(?:api/(?:v\d+/)?webhooks/\d{5,25}|IncomingWebhook)/([\w/-]{16,})"),
        ("/bot", r"/bot\d{5,12}(?::|%3A)([\w-]{20,})"),
        ("key=", r"[?&]key=([\w%-]{16,})"),
        (
            "authorization|cookie",
            rf"(?:authorization|cookie)(?:{_IS}\[?|{_NEXT_ITEM}(?=b?{_QUOTE}))"
            rf"(?:{_QUOTED}|(?!{_NO_VALUE}|{_ERROR_WORD})((?:[^\r\n\"'=]|=(?:\"[^\"\r\n]{{0,512}}\")?)++))",
        ),
        ("cookies", rf"cookies{_IS}\{{([^{{}}\n]{{1,2048}})\}}"),
        ("bearer", r"\bbearer(?: |%20)(?!(?-i:[A-Z]?[a-z]{1,14})(?![\w~+/=-]|\.\w))([\w.~+/=-]{6,})"),
        ("basic ", r"\b(?-i:Basic (?=[a-zA-Z0-9+/]{1,64}?[a-z0-9][A-Z0-9]{2})((?:[A-Za-z0-9+/=]{4}){3,}+))(?!\w)"),
        ("auth", rf"auth(?:=|\b)\({_QUOTE}[^\s,]{{1,128}}, ?{_QUOTED}"),
        ("auth|pass", rf"{_QUOTE}(?:auth|pass)(?={_QUOTE}){_IS}{_QUOTED}"),
        ("auth=|pass=", rf"\b(?:auth|pass)=(?![\d(]|\w{{1,40}}\(){_VALUE}"),
        ("curl", rf"\bcurl\b.{{0,300}}?[ '\"](?:-u|--user)(?:{_NEXT_ARGUMENT}|=)?[^\s:]{{1,128}}:({_BARE})"),
        ("mysql|mariadb", rf"\b(?:mysql|mariadb).{{0,200}}?[ '\"](?-i:-p)(?!{_NEXT_ITEM}){_VALUE}"),
        ("mongo", rf"\bmongo(?:sh|dump|restore)?\b.{{0,200}}?[ '\"]-p{_NEXT_ARGUMENT}{_VALUE}"),
        ("-p|-k", rf"[ '\"\[](?:-[pk]|--key|--auth){_NEXT_ITEM}{_LOOKS_SECRET}(?!\S{{1,64}}[/.:]){_QUOTED}"),
        ("--key|--auth", rf"--(?:key|auth)(?:{_NEXT_ARGUMENT}|=){_LOOKS_SECRET}(?!\S{{0,128}}\.[a-z]{{3}}\b){_VALUE}"),
        ("sshpass|login", rf"(?:sshpass|\blogin)\b.{{0,200}}?[ '\"]-p{_NEXT_ARGUMENT}{_VALUE}"),
        ("redis-cli", rf"redis-cli\b.{{0,200}}?[ '\"]-a{_NEXT_ARGUMENT}{_VALUE}"),
        *(
            (_WORDS_OF_NAMES, pattern)
            for pattern in (
                rf"(?<![\w-])--?(?:[a-z]{{1,20}}[_.-]){{0,3}}(?:db|admin|auth|access)?(?:{_NAME}|(?<=-)pa(?:ss|t))"
                rf"(?:{_STAGE})?{_NEXT_ARGUMENT}(?!['\"]?-|{_ERROR_WORD}){_VALUE}",
                # This matches the lines in which pytest explains where a value came from.
                rf"\b(?:where|and) {{1,4}}{_QUOTED}(?P=quote)"
                rf"(?= = .{{0,300}}?{_NAME}(?:{_STAGE})?(?:['\"](?:, .{{0,40}})?[\])]|\(.{{0,80}}\))?(?:\n|\Z))",
                rf"{_NO_PARSER_TOKEN}{_NAME} (?={_QUOTE}[^\s'\"`]{{6,512}}+{_QUOTE}(?! not found)){_QUOTED}",
                # This matches a name and its value in a list of pairs or of headers.
                rf"(?:[\[({{]|[\])],)\s{{0,40}}[\[(]\s{{0,40}}b?{_QUOTE}[\w-]{{0,40}}?{_NAME}{_NEXT_ITEM}"
                rf"(?=b?{_QUOTE}[^\s,]{{1,512}}\s{{0,40}}[\])]){_QUOTED}",
                rf"(?:\bx-[\w-]{{0,40}}?{_NAME}{_NEXT_ITEM}|{_NAME}{_NEXT_ITEM}{_LOOKS_SECRET})"
                rf"(?!\S{{0,40}}?{_NAME}{_QUOTE}|{_QUOTE}value{_IS}){_QUOTED}",
                rf"{_NAME}(?:{_STAGE}{_IS}|(?:(?-i:(?=_[A-Z\d])){_SUFFIX}){{1,3}}(?:(?==)|(?={_QUOTE})){_IS}(?!\d{{1,5}}\b)"
                rf"|(?:{_SUFFIX}){{1,3}}{_IS}{_LOOKS_SECRET})(?!{_ERROR_WORD}){_VALUE}",
                rf"{_NAME}>([^<>\n]{{1,512}})</",
                rf"(?:{_PASSWORD})=(\{{[^{{}}\n]{{1,128}}\}})",
                rf"(?:password|passphrase|identified by) (?:is |was )?(?=['\"]\S{{1,128}}['\"]){_QUOTED}",
                rf"(?:{_PASSWORD})(?:\(| [=!]= ){_QUOTED}",
                rf"{_NAME}{_QUOTE}, ?(?:{_QUOTE}value{_IS}|(?=b?'[^']{{1,128}}'\))){_QUOTED}",
                # In a sentence, only a word of letters and digits is taken for the value.
                rf"{_NAME}(?: is| was| provided)?:?\s{{1,8}}(?=[a-z_-]{{0,64}}\d)(?=[\d_-]{{0,64}}[a-z])"
                rf"([\w+/-]{{7,}}+)(?![.:]\w)",
                rf"{_NAME}%3D((?:(?!%26)[\w%.~+-])++)",
                # A sentence after a colon is not a value.
                rf"{_NO_PARSER_TOKEN}"
                r"(?!(?-i:PWD)=/|(?:token|secret|credentials?): (?-i:[A-Z]?[a-z]{1,12}) [a-z])"
                rf"{_NAME}{_IS}(?!{_ERROR_WORD}|(?-i:[A-Z]\w{{0,40}}(?:Error|Exception))\b){_VALUE}",
            )
        ),
    )
)
_TRIGGERS = frozenset().union(*(words for words, _ in _RULES))


def mask_secrets(text: str, *, is_title: bool = False) -> str:
    """Mask the secrets in the text. In a title, words after a name stay, as in `password: rejects short ones`."""
    found: set[str] = set()
    for pattern in _rules_for(text):
        text = pattern.sub(partial(_mask_last_group, found, is_title), text)
    # A message often repeats a value where nothing names it, as the first line of a failed assertion does.
    for value in sorted(found, key=lambda value: (-len(value), value))[:_MOST_REPEATED]:
        quotes = ("'", '"') if is_plain(value) else ("",)
        for quote in quotes if len(value) >= _SHORTEST_REPEATED and SECRET_MASK not in value else ():
            text = text.replace(f"{quote}{value}{quote}", f"{quote}{SECRET_MASK}{quote}")
    if not all(map(_NAME_OR_HASH.fullmatch, _LONG_WORD.findall(text))):
        text = _token_masker()(text)
    return text


def secrets_in(text: str) -> Iterator[str]:
    """Yield the named secrets and the commonest tokens in the text. This skips detect-secrets, to be quick."""
    yield from (match[match.lastindex or 0] for pattern in _rules_for(text) for match in pattern.finditer(text))
    yield from re.findall(rf"(?:{_OTHER_TOKENS})[\w-]*", text)


def is_plain(value: str) -> bool:
    """Say whether the value is a number or a few words, which may well mean something else in another place."""
    return bool(_PLAIN.fullmatch(value))


def _rules_for(text: str) -> list[re.Pattern[str]]:
    lowered = text.lower()
    present = [word for word in _TRIGGERS if word in lowered]
    return [_compiled(pattern) for words, pattern in _RULES if not words.isdisjoint(present)] if present else []


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Patterns are compiled on first use, because every command imports this module."""
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _mask_last_group(found: set[str], is_title: bool, match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    before, value = match.string[match.start() : start], match.string[start:end]
    if not value or (is_title and before.endswith(" ") and _WORDS.fullmatch(value)):
        return match[0]
    found.add(value)
    return f"{before}{SECRET_MASK}{match.string[end : match.end()]}"


@cache
def _token_masker() -> Callable[[str], str]:
    """Build the masker from the plugins' patterns alone, on first use, as most text has nothing like a token."""
    import re2

    # Some patterns stop short of a token's end. RE2 keeps them all linear.
    tokens = re2.compile(rf"(?:{'|'.join(_token_patterns())})[\w-]*".encode())

    def mask(text: str) -> str:
        data = text.encode(errors="surrogatepass")
        masked: bytes = tokens.sub(SECRET_MASK.encode(), data) if tokens.search(data) else data
        return masked.decode(errors="surrogatepass")

    return mask


def _token_patterns() -> list[str]:
    patterns = [_OTHER_TOKENS]
    for module, name in _PLUGINS.items():
        denylist = getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist
        # Amazon's second pattern takes in the text around the key, which our own rules leave readable.
        for rule in denylist[:1] if module == "aws" else denylist:
            form = rule.pattern.removeprefix("^").removesuffix("$").replace(r"(?!\w)", "")
            form = re.sub(r",\d{4,}\}", ",}", form)  # RE2 allows no repeat count above 1000.
            patterns.append(f"(?i:{form})" if rule.flags & re.IGNORECASE else form)
    return patterns
