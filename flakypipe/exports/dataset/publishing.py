"""Build the data set from the published release, have Great Expectations check it, and only then write it."""

import logging

from flakypipe.config import Settings
from flakypipe.core.text import counted
from flakypipe.errors import QualityError
from flakypipe.exports.dataset.export import Export, build_export
from flakypipe.exports.dataset.versions import check_folder, delete_old_versions, write_version
from flakypipe.pipeline.audit.results import CheckResult
from flakypipe.storage import open_store
from flakypipe.warehouse import Warehouse

log = logging.getLogger("flakypipe")


def export_dataset(settings: Settings) -> str:
    """Export a new version of the data set, and return its address."""
    warehouse = Warehouse(settings.warehouse)
    snapshot = warehouse.published()
    out = open_store(settings.dataset_out or warehouse.store.uri_of("private/datasets"))
    check_folder(out, settings.dataset_profile)
    export = build_export(snapshot, settings)
    manifest = write_version(out, export, audit_export(export))
    for task, rows in manifest.rows.items():
        log.info("%-13s %s", task, ", ".join(f"{count:,} {split}" for split, count in rows.items()))
    for notice in manifest.notices:
        log.warning(notice)
    if linkage := manifest.linkage:
        guesses = 100 * linkage.with_export, 100 * linkage.by_busiest_author
        log.info("A guess of a commit's author can be %.1f%% right; always naming the busiest is %.1f%%.", *guesses)
    if deleted := delete_old_versions(out, manifest.version, settings.dataset_keep_versions):
        log.info("Deleted %s.", counted(len(deleted), "older version"))
    return out.uri_of(manifest.version)


def audit_export(export: Export) -> list[CheckResult]:
    # Great Expectations takes seconds to import, and a mistake in the arguments should not wait for it.
    from flakypipe.exports.dataset.checks import export_suites
    from flakypipe.pipeline.audit.validation import validate

    findings = validate(export_suites(export))
    if failed := [finding.describe() for finding in findings if not finding.success]:
        raise QualityError("\n".join(["Nothing was exported, because these checks failed:", *failed]))
    return findings
