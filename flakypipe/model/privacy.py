"""Pseudonyms for authors, and the masking of addresses in free text."""

import hmac
import re
from dataclasses import dataclass, field

# Written so that Python, Java and RE2 read it alike. The bounds keep a scan of long text linear.
ADDRESS_PATTERN = (
    r"""[^\s<>()\\"',;:/=@]{1,64}(?:@|%40)"""
    r"""(?:(?:[^\s<>()\[\]\\"',;:/=@.]{1,63}\.){1,8}[A-Za-z]{2,24}|localhost)"""
)
ADDRESS_MASK = "<address>"
PSEUDONYM_PATTERN = "[0-9a-f]{64}"

_ADDRESS = re.compile(ADDRESS_PATTERN)


def mask_addresses(text: str) -> str:
    return _ADDRESS.sub(ADDRESS_MASK, text) if "@" in text or "%40" in text else text


@dataclass(frozen=True)
class Anonymizer:
    key: str = field(repr=False)

    @property
    def key_id(self) -> str:
        """Tells keys apart without revealing them."""
        return self._sign("flakypipe key id")[:12]

    def pseudonym(self, author: str) -> str:
        return self._sign(author.strip().lower())

    def _sign(self, text: str) -> str:
        return hmac.new(self.key.encode(), text.encode(), "sha256").hexdigest()
