"""Define `flakypipe mark`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from flakypipe.cli.options import config_option, to_option
from flakypipe.cli.output import notice
from flakypipe.core.marks import Kind, Mark
from flakypipe.core.privacy import mask_text

_DEFAULT_MUTE_DAYS = 14


@click.command()
@click.argument("kind", type=click.Choice([kind.value for kind in Kind], case_sensitive=False), metavar="KIND")
@click.argument("subject", metavar="SUBJECT")
@click.option("--reason", required=True, help="Why. It is shown to whoever meets the mark.")
@to_option
@click.option("--test", metavar="TEST_ID", help="For culprit, the test that the commit broke.")
@click.option("--variant", help="Only this variant of the test. Default: all of them.")
@click.option("--days", type=click.IntRange(1, 365), help=f"How long a mute lasts. Default: {_DEFAULT_MUTE_DAYS}.")
@config_option
def command(
    kind: str,
    subject: str,
    reason: str,
    to: str | None,
    test: str | None,
    variant: str | None,
    days: int | None,
    config: Path | None,
) -> None:
    """Record a decision, which the gate honours at once.

    \b
    muted TEST_ID             its failures do not fail the gate, for --days
    unmuted TEST_ID           they do again
    fixed TEST_ID             it leaves quarantine until it flakes again
    outage RUN_ID             that run's failures were the infrastructure's
    culprit COMMIT --test ID  that commit broke the test
    """
    from flakypipe.ci.marking import store_mark, stored_id
    from flakypipe.ci.upload.sending import open_source
    from flakypipe.config import load_settings

    if (test is not None) != (kind == Kind.CULPRIT):
        raise click.UsageError("culprit needs --test, and no other mark takes it.")
    if days and kind != Kind.MUTED:
        raise click.UsageError("Only a mute takes --days.")
    if variant is not None and kind == Kind.OUTAGE:
        raise click.UsageError("An outage is of a whole run, so it takes no --variant.")
    now = datetime.now(UTC)
    settings = load_settings(config, source=to or None)
    mark = Mark(
        kind=kind,
        test_id=None if kind == Kind.OUTAGE else stored_id(subject if test is None else test, settings, notice),
        variant=variant and variant.strip(),
        run_id=subject if kind == Kind.OUTAGE else None,
        commit=subject if kind == Kind.CULPRIT else None,
        reason=reason,
        marked_at=now,
        expires_at=now + timedelta(days=days or _DEFAULT_MUTE_DAYS) if kind == Kind.MUTED else None,
    )
    source = open_source(settings)
    store_mark(source, mark)
    until = f" until {mark.expires_at:%Y-%m-%d %H:%M} UTC" if mark.expires_at else ""
    notice(f"Marked {mark.commit or mark.run_id or mask_text(mark.test_id or '')} as {kind}{until} in {source.uri}.")
