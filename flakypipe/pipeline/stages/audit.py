"""Have Great Expectations check the draft. A blocking failure ends the run before anything is published."""

from flakypipe.errors import QualityError
from flakypipe.history import HISTORY_TABLES
from flakypipe.pipeline.audit.results import CheckResults
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.stages import Stage
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.store import INPUT_TABLES
from flakypipe.warehouse.keys import validation_key


def audit(context: Context) -> None:
    # Great Expectations takes seconds to import, which the other stages' jobs need not pay.
    from flakypipe.pipeline.audit.files import check_new_files
    from flakypipe.pipeline.audit.structure import HAS_ITS_COLUMNS
    from flakypipe.pipeline.audit.suites import suites_across_tables
    from flakypipe.pipeline.audit.validation import validate

    draft, findings = context.draft, check_new_files(context)
    if all(finding.success for finding in findings if finding.check == HAS_ITS_COLUMNS):
        findings += validate(suites_across_tables(draft, context.settings))
    key = validation_key(draft.release.release_id)
    draft.store.write(key, CheckResults.dump_json(findings, indent=1))
    failed = [finding for finding in findings if not finding.success]
    for warning in (finding for finding in failed if not finding.is_blocking):
        draft.note(f"Warning from check {warning.describe()}")
    if blocking := [finding.describe() for finding in failed if finding.is_blocking]:
        lines = ["Nothing was published, because these checks failed:", *blocking, f"See {draft.store.uri_of(key)}"]
        raise QualityError("\n".join(lines))
    draft.release.is_audited = True


STAGE = Stage("audit", audit, reads=(*PUBLISHED.values(), *INPUT_TABLES, *HISTORY_TABLES))
