"""Have Great Expectations check the draft. A blocking failure ends the run before anything is published."""

from flakypipe.errors import QualityError
from flakypipe.model.findings import Findings
from flakypipe.stages.context import Context
from flakypipe.warehouse.warehouse import validation_key


def audit(context: Context) -> None:
    # Great Expectations takes seconds to import, which the other stages' jobs need not pay.
    from flakypipe.quality.gate import validate
    from flakypipe.quality.suites import nightly_suites

    draft = context.draft
    findings = validate(nightly_suites(draft, context.settings))
    key = validation_key(draft.release.release_id)
    draft.store.write(key, Findings.dump_json(findings, indent=1))
    failed = [finding for finding in findings if not finding.success]
    for warning in (finding for finding in failed if not finding.is_blocking):
        draft.note(f"Warning from check {warning.describe()}")
    if blocking := [finding.describe() for finding in failed if finding.is_blocking]:
        lines = ["Nothing was published, because these checks failed:", *blocking, f"See {draft.store.uri_of(key)}"]
        raise QualityError("\n".join(lines))
    draft.release.is_audited = True
