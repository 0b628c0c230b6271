"""Build and recognise the names of a warehouse's files.

A warehouse may share its folder or prefix with other people's files. Only files with these names are deleted.
"""

import hashlib
import re
import secrets
import uuid
from datetime import datetime

from flakypipe.storage.folder import UNFINISHED

CURRENT = "release.json"
RECORDS, DRAFTS = "releases", "drafts"
DATA_FOLDERS = ("tables", "store", "private/tables", "private/store")

_RELEASE_ID = r"\d{8}T\d{6}-[0-9a-f]{6}"
_RECORD = re.compile(rf"{RECORDS}/({_RELEASE_ID})/(?:release|validation)\.json")
_DRAFT = re.compile(rf"{DRAFTS}/[\w-]*-[0-9a-f]{{8}}\.json")
# The lookahead tells a partition from another warehouse that was put inside a table's folder.
_DATA_FILE = re.compile(
    rf"((?:{'|'.join(DATA_FOLDERS)})/\w+)/(?!(?:private|tables|store)/)(?:.+/)?{_RELEASE_ID}-[0-9a-f]{{12}}\.parquet"
)
_UNFINISHED_NAME = re.compile(rf"/\.([^/]+)\.[0-9a-f]{{8}}{re.escape(UNFINISHED)}$")


def new_release_id(now: datetime) -> str:
    return f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def new_data_key(table_folder: str, partition: str, release_id: str) -> str:
    return "/".join(filter(None, (table_folder, partition, f"{release_id}-{uuid.uuid4().hex[:12]}.parquet")))


def record_key(release_id: str) -> str:
    return f"{RECORDS}/{release_id}/release.json"


def validation_key(release_id: str) -> str:
    return f"{RECORDS}/{release_id}/validation.json"


def draft_key(run_id: str) -> str:
    """Return the key of a run's draft. Airflow's run ids hold colons and plus signs, which some stores refuse."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "-", run_id)[:80]
    return f"{DRAFTS}/{readable}-{hashlib.sha256(run_id.encode()).hexdigest()[:8]}.json"


def release_id_of(key: str) -> str | None:
    """Return the release that a record or a validation result belongs to, and None for any other file."""
    found = _RECORD.fullmatch(_final_key(key))
    return found[1] if found else None


def table_folder_of(key: str) -> str | None:
    """Return the folder of the table that a data file belongs to, and None for any other file."""
    found = _DATA_FILE.fullmatch(_final_key(key))
    return found[1] if found else None


def may_be_draft(key: str) -> bool:
    """Say whether the key looks like a draft's. That is no proof, since `plan-20260301.json` has the same form."""
    return bool(_DRAFT.fullmatch(_final_key(key)))


def _final_key(key: str) -> str:
    """Return the final key of a file that a killed writer left under a temporary name. Other keys are unchanged."""
    return _UNFINISHED_NAME.sub(r"/\1", key)
