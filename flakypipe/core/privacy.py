"""Give authors pseudonyms, and mask addresses and secrets in free text."""

import hashlib
import hmac
import re
from dataclasses import dataclass, field

from flakypipe.core.credentials import SECRET_MASK, mask_secrets
from flakypipe.core.job_secrets import MARK, name_without_job_secrets, without_job_secrets

# Stored text is masked again when this version changes. A test ties it to our rules and those of detect-secrets.
MASKING_VERSION = 2

# Python, Java and RE2 all read these patterns alike. The bounds keep a scan of long text linear.
_AT_DOMAIN = r"""(?:@|%40)(?:(?:[^\s<>()\[\]\\"',;:/=@.]{1,63}\.){1,8}[A-Za-z]{2,24}|localhost)"""
ADDRESS_PATTERN = r"""[^\s<>()\\"',;:/=@]{1,64}""" + _AT_DOMAIN
ADDRESS_MASK = "<address>"
NUL_SYMBOL = "\u2400"
PSEUDONYM_PATTERN = "[0-9a-f]{64}"

_ADDRESS = re.compile(ADDRESS_PATTERN)
_END_OF_ADDRESS = re.compile(_AT_DOMAIN)
# This matches colours and cursor moves (also as pytest spells them in XML), links, titles and any other escape.
_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b|#x1B\[)[0-?]{0,64}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\x1b(?:[()][0-B])?"
)
_MOST_ROUNDS = 6
_BOT = re.compile(
    r"\[bot\]|(?:^|[<+]|\w[-_])bot(?:_\w*)?@|-bot$|\b(?:dependabot|renovatebot|github-actions|pre-commit-ci|mergify)\b"
    r"|(?:^|<)(?:actions?@github\.com|renovate@)",
    re.IGNORECASE,
)


def mask_text(text: str) -> str:
    """Remove terminal escapes, and mask addresses and secrets. Masking the result again changes nothing."""
    # Masking one secret can reveal another. Text that still changes in the last round is masked whole.
    for _ in range(_MOST_ROUNDS):
        plain = _ESCAPE.sub("", text) if "\x1b" in text or "\x9b" in text or "#x1B" in text else text
        # The mark that an upload holds becomes the usual mask, so that its message reads like the local one.
        unmarked = MARK.sub(SECRET_MASK, without_job_secrets(plain))
        masked = mask_addresses(mask_secrets(without_nul(unmarked)))
        if masked == text:
            return text
        text = masked
    return SECRET_MASK


def mask_id(test_id: str) -> str:
    """Mask a test's id, or any other name, for display. A tag distinguishes names that differ only in a secret."""
    known = name_without_job_secrets(test_id)
    masked = mask_secrets(known, is_title=True)
    if masked == known:
        return known
    return f"{masked} #{hashlib.sha256(known.encode(errors='surrogatepass')).hexdigest()[:4]}"


def mask_name(name: str) -> str:
    """Mask a branch, run or job name. Names stay distinct, or one job's pass would count as another's retry."""
    masked = mask_text(name)
    if masked == name:
        return name
    return mask_text(f"{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]} {masked}")


def without_nul(text: str) -> str:
    """Replace each NUL with a symbol. pandas compares text only up to a NUL, so different texts would count as one."""
    return text.replace("\0", NUL_SYMBOL)


def mask_addresses(text: str) -> str:
    may_hold_one = ("@" in text or "%40" in text) and _END_OF_ADDRESS.search(text)
    return _ADDRESS.sub(ADDRESS_MASK, text) if may_hold_one else text


def is_bot(author: str) -> bool:
    """Say whether the author is a known bot. The patterns are few, as a person taken for a bot would not be hidden."""
    return bool(_BOT.search(author[:300].strip()))


@dataclass(frozen=True)
class Anonymizer:
    key: str = field(repr=False)

    @property
    def key_id(self) -> str:
        """Return an id that distinguishes keys without revealing them."""
        return self._sign("flakypipe key id")[:12]

    def pseudonym(self, author: str) -> str:
        return self._sign(author.strip().lower())

    def _sign(self, text: str) -> str:
        return hmac.new(self.key.encode(), text.encode(), "sha256").hexdigest()
