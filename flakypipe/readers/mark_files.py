"""Store a mark as one small JSON object under the source's marks/. Fields may be added, but never changed."""

import json
import re
from dataclasses import asdict
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, StringConstraints, ValidationError, model_validator

from flakypipe.core.marks import Kind, Mark
from flakypipe.core.privacy import mask_name, mask_text, without_nul
from flakypipe.errors import InputError
from flakypipe.readers.content import Content

FOLDER = "marks"
_FORMAT_VERSION = 1
_VERSION_FIELD = "flakypipe_mark"
_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{[^{}]*?"%s"\s*:' % _VERSION_FIELD.encode())
_MOST_BYTES = 64 << 10
_NEEDS = {
    Kind.MUTED: {"test_id", "expires_at"},
    Kind.UNMUTED: {"test_id"},
    Kind.FIXED: {"test_id"},
    Kind.OUTAGE: {"run_id"},
    Kind.CULPRIT: {"test_id", "commit"},
}

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class _Stored(BaseModel):
    kind: Kind
    test_id: _Text | None = None
    variant: str | None = None
    run_id: _Text | None = None
    commit: _Text | None = None
    reason: _Text
    marked_at: AwareDatetime
    expires_at: AwareDatetime | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if missing := [name for name in sorted(_NEEDS[self.kind]) if getattr(self, name) is None]:
            raise ValueError(f"{self.kind} needs {missing[0]}")
        return self


def is_mark(head: bytes) -> bool:
    return bool(_START.match(head))


def as_stored(mark: Mark) -> bytes:
    fields = _checked(asdict(mark)).model_dump(mode="json", exclude_none=True)
    return json.dumps({_VERSION_FIELD: _FORMAT_VERSION} | fields, indent=1).encode()


def read_mark(content: Content) -> Mark:
    """Return the mark with its text masked as in results, so that its run id matches the stored run id."""
    try:
        with content.open() as file:
            fields = json.loads(file.read(_MOST_BYTES))
        if fields[_VERSION_FIELD] > _FORMAT_VERSION:
            raise InputError("It is a mark in a newer format than this flakypipe reads. Upgrade flakypipe here.")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The mark is not valid JSON: {error}.") from None
    except (LookupError, TypeError):
        raise InputError(f"It is no mark, since it has no number under {_VERSION_FIELD}.") from None
    stored = _checked(fields)
    fields = dict(stored)
    names = {name: fields[name] and without_nul(fields[name]) for name in ("test_id", "variant", "commit")}
    masked = {"run_id": stored.run_id and mask_name(stored.run_id), "reason": mask_text(stored.reason)}
    fields.update(names | masked, kind=stored.kind.value)
    return Mark(**fields)


def _checked(fields: object) -> _Stored:
    try:
        return _Stored.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{name}: " for name in problem["loc"])
        raise InputError(f"The mark cannot be used: {where}{problem['msg'].removeprefix('Value error, ')}.") from None
