"""Hand what experiments found to the night. The right to upload is enough, since a diagnosis mutes nothing."""

import hashlib
from collections.abc import Callable, Sequence

from flakypipe.ci.upload.sending import open_source, put_once
from flakypipe.config import Settings
from flakypipe.core.diagnoses import Found
from flakypipe.errors import StorageError
from flakypipe.readers.diagnosis_files import as_stored


def store_found(settings: Settings, found: Sequence[Found], warn: Callable[[str], None]) -> None:
    if settings.source and found:
        data = as_stored(found)
        key = f"uploads/all.diagnoses/{found[0].found_at:%Y%m%dT%H%M%S}-{hashlib.sha256(data).hexdigest()[:16]}.json"
        try:
            put_once(open_source(settings), key, data)
        except StorageError as error:
            warn(f"What was found was not uploaded. {error}")
