"""Declare the limits that bound the time and memory spent on one file. docs/formats.md states them."""

from flakypipe.errors import InputError

MIB = 1 << 20

REPORT_BYTES = 256 * MIB
UNPACKED_BYTES = 1024 * MIB
ARCHIVE_MEMBERS = 20_000
ARCHIVE_INDEX_BYTES = 8 * MIB
# A zip in a tar.gz is three layers.
PACKING_LAYERS = 4
NESTING = 100
XML_ELEMENTS = 2_000_000
XML_TAG_BYTES = 32 * MIB
JSON_VALUES = 10_000_000
LINES = 5_000_000
ATTEMPTS = 2_000_000
MESSAGE_CHARACTERS = 1000


class PastLimit(InputError):
    def __init__(self, limit: int, unit: str) -> None:
        amount = f"{limit // MIB:,} MiB" if limit % MIB == 0 else f"{limit:,}"
        super().__init__(f"It is past the limit of {amount} {unit}.")
