"""Replace an earlier demo without losing anything that the user has put in its folder or edited there."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from flakypipe.errors import ConfigError
from flakypipe.exports.backtest.result import BACKTEST_KEY
from flakypipe.storage import FolderStore
from flakypipe.warehouse import Warehouse
from flakypipe.warehouse.keys import CURRENT
from flakypipe.warehouse.retention import clean

_MARKER = "SIMULATED.txt"
_HEADING = "Simulated data from `flakypipe demo`, which replaces it when run again."


@contextmanager
def replacing_earlier_demo(out: Path) -> Iterator[None]:
    """Delete the earlier demo. On exit, record the new input's checksums in the marker file, for the next demo."""
    store = FolderStore(out)
    marker = (store.read(_MARKER) or b"").decode(errors="replace").splitlines()
    if _HEADING not in marker and any((out / name).exists() for name in (_MARKER, "source", "warehouse", "report")):
        raise ConfigError(f"{out} holds files that are not from a demo. Choose another folder with --out.")
    earlier = _checksums(store)
    if changed := [key for key, line in earlier.items() if line not in marker]:
        raise ConfigError(
            f"{out / changed[0]} is not as the last demo left it. Delete {out}, or choose another folder with --out."
        )
    store.delete_all(earlier)
    if (out / "warehouse").exists():
        warehouse = Warehouse(str(out / "warehouse"))
        warehouse.store.delete_all([CURRENT, BACKTEST_KEY])
        clean(warehouse, keep_releases=0, grace=timedelta(0))
    try:
        yield
    finally:
        store.write(_MARKER, "\n".join([_HEADING, *_checksums(store).values(), ""]).encode())


def _checksums(store: FolderStore) -> dict[str, str]:
    keys = [*(entry.key for entry in store.entries("source")), "report/CODEOWNERS"] if store.root.exists() else []
    contents = {key: store.read(key) for key in keys}
    return {key: f"{hashlib.sha256(data).hexdigest()}  {key}" for key, data in contents.items() if data is not None}
