"""Define `flakypipe upload-git`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from flakypipe.cli.options import config_option, strict_option, to_option
from flakypipe.cli.output import notice, warn
from flakypipe.core.text import counted
from flakypipe.errors import StorageError


@click.command()
@click.argument("repo", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@to_option
@click.option("--ref", help="The newest commit of the main line. Default: the main branch.")
@strict_option
@config_option
def command(repo: Path, to: str | None, ref: str | None, strict: bool, config: Path | None) -> None:
    """Send the main line's new commits and their changed files to the source.

    Authors leave this machine only as pseudonyms, made with FLAKYPIPE_ANONYMIZATION_KEY.
    """
    from flakypipe.ci.git import Repository
    from flakypipe.ci.upload.commits import find_tip, new_commits, store_commits, stored_tips
    from flakypipe.ci.upload.sending import open_source, warn_on_storage_error
    from flakypipe.config import load_settings
    from flakypipe.readers.uploads.manifest import GitManifest

    settings = load_settings(config, source=to or None)
    store, repository, anonymizer = open_source(settings), Repository(repo), settings.anonymizer
    tip = find_tip(repository, ref, settings.main_branch)
    key_id = anonymizer.key_id if anonymizer else None
    if not anonymizer:
        notice("Authors are left out, since FLAKYPIPE_ANONYMIZATION_KEY is not set.")
    try:
        stored, could_list = stored_tips(store, key_id), True
    except StorageError:
        stored, could_list = [], False
    now = datetime.now(UTC)
    new = new_commits(repository, tip, stored, anonymizer, now)
    lineage = repository.lineage(new.commits[0].commit) if new.commits else None
    with warn_on_storage_error(strict, warn):
        if not new.commits or not store_commits(
            store, new, GitManifest(key_id=key_id, uploaded_at=now, lineage=lineage)
        ):
            notice(f"{store.uri} already has the main line up to {tip[:12]}.")
            return
        notice(f"Uploaded {counted(len(new.commits), 'commit')} to {store.uri}, up to {tip[:12]}.")
        if not could_list:
            warn("The source could not be listed, so every commit was sent. Allow listing git/ to send only new ones.")
        if not new.is_complete:
            warn("This clone is shallow, so older commits or their changes are missing. A whole clone fills them in.")
