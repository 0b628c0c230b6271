"""The uploads of git history, under git/KEY_ID/. Each key says where its upload ends, so one listing is enough."""

from flakypipe.readers.uploads.manifest import GIT_KEY, GitManifest
from flakypipe.storage import FolderStore, Store
from flakypipe.upload.main_line import NewCommits, Tip
from flakypipe.upload.packing import pack, put_once


def stored_tips(store: Store, key_id: str | None) -> list[Tip]:
    """Only of uploads made with this key: a new key sends every author again."""
    if isinstance(store, FolderStore) and not store.root.exists():
        return []
    names = (GIT_KEY.fullmatch(entry.key) for entry in store.entries(_folder(key_id)) if entry.size)
    return [Tip(name[3], int(name[1]), int(name[2]), name[4] == "complete") for name in names if name]


def store_commits(store: Store, new: NewCommits, manifest: GitManifest) -> bool:
    """False if an upload that ends at the same commit is already there."""
    tip = new.tip
    name = f"{tip.position:010}-{tip.time}-{tip.commit}-{'complete' if tip.is_complete else 'partial'}.tar.gz"
    lines = "".join(f"{commit.model_dump_json()}\n" for commit in new.commits).encode()
    return put_once(store, f"{_folder(manifest.key_id)}/{name}", pack(manifest, [("commits.jsonl", lines)]))


def _folder(key_id: str | None) -> str:
    return f"git/{key_id or 'no-authors'}"
