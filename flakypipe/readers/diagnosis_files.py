"""Store diagnoses as one small JSON object among the uploads. Fields may be added, but never changed."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC
from typing import Literal

from pydantic import BaseModel, ValidationError

from flakypipe.core.diagnoses import Kind, StoredDiagnosis
from flakypipe.core.identity import normalise
from flakypipe.core.privacy import mask_name, mask_text, without_nul
from flakypipe.errors import InputError
from flakypipe.readers.content import Content

_START = re.compile(rb'\s*\{\s*"flakypipe_diagnoses"\s*:')
_MOST_BYTES = 4 << 20


class _Stored(BaseModel):
    flakypipe_diagnoses: Literal[1] = 1
    found: list[StoredDiagnosis]


def is_diagnoses(head: bytes) -> bool:
    return bool(_START.match(head))


def as_stored(found: Sequence[StoredDiagnosis]) -> bytes:
    return _Stored(found=list(map(_masked, found))).model_dump_json(indent=1).encode()


def read_diagnoses(content: Content) -> list[dict[str, object]]:
    try:
        with content.open() as file:
            found = _Stored.model_validate_json(file.read(_MOST_BYTES)).found
    except ValidationError as error:
        raise InputError(f"The diagnoses are damaged, or from a newer flakypipe: {error.errors()[0]['msg']}.") from None
    return [asdict(_masked(each)) for each in found if each.kind in list(Kind) and each.test_id]


def _masked(found: StoredDiagnosis) -> StoredDiagnosis:
    return replace(
        found,
        test_id=normalise(found.test_id),
        variant=without_nul(found.variant),
        commit=without_nul(found.commit),
        found_at=found.found_at.replace(tzinfo=found.found_at.tzinfo or UTC),
        found_by=mask_name(found.found_by),
        tests="\n".join(map(normalise, found.tests.splitlines())),
        summary=mask_text(found.summary),
        run_id=mask_name(found.run_id),
    )
