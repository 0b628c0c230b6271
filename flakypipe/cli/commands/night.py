"""Define `flakypipe run` and `demo`, the commands that run the nightly pipeline."""

import secrets
import shlex
import shutil
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import click

from flakypipe.cli.options import as_of_option, config_option, verbose_option, warehouse_option
from flakypipe.cli.output import notice, show_progress
from flakypipe.errors import OlderThanRelease
from flakypipe.storage import FolderStore


@click.command()
@click.argument("source")
@warehouse_option
@as_of_option
@click.option("--rebuild", is_flag=True, help="Compute everything again from the stored results, and repair damage.")
@click.option("--accept-loss", is_flag=True, help="With --rebuild: go on without rows that cannot be restored.")
@click.option("--same-repository", is_flag=True, help="Take a new source that looks like another repository's.")
@config_option
@verbose_option
def run(source: str, warehouse: str | None, as_of: date | None, config: Path | None, **flags: bool) -> None:
    """Read what is new in SOURCE and publish the tables.

    SOURCE is a folder or an s3:// prefix. Without --as-of, the day is that of the newest result.
    """
    from flakypipe.cli.summary import print_summary
    from flakypipe.config import load_settings
    from flakypipe.pipeline.night import run_night

    settings = load_settings(config, warehouse=warehouse)
    show_progress(flags["verbose"])
    try:
        print_summary(run_night(source, settings, as_of, **flags))
    except OlderThanRelease as reason:
        notice(str(reason))


_CODEOWNERS = b"""\
*                 @shop/storefront
test_payments.py  @shop/payments
test_checkout.py  @shop/payments
test_accounts.py  @shop/identity
test_inventory.py @shop/fulfilment
test_shipping.py  @shop/fulfilment
"""


@click.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="flakypipe-demo", show_default=True)
@verbose_option
def demo(out: Path, verbose: bool) -> None:
    """Run the pipeline on a simulated month of CI data, and write its report."""
    from pydantic import SecretStr

    from flakypipe.cli.summary import print_summary
    from flakypipe.config import Settings
    from flakypipe.exports.demo.folder import replacing_earlier_demo
    from flakypipe.exports.demo.source import KEY_PATTERN, write_source
    from flakypipe.exports.report.page import write_report
    from flakypipe.pipeline.night import run_night

    source, warehouse, report = out / "source", out / "warehouse", out / "report"
    with replacing_earlier_demo(out):
        FolderStore(report).write("CODEOWNERS", _CODEOWNERS)
        write_source(source, last_day=datetime.now(UTC).date() - timedelta(days=1))
    notice(f"Wrote a simulated month of a web shop's CI to {source}. Running the real pipeline on it.")
    # The settings skip validation, which would read the user's own FLAKYPIPE_* variables.
    settings = Settings.model_construct(
        warehouse=str(warehouse),
        key_pattern=KEY_PATTERN,
        anonymization_key=SecretStr(secrets.token_hex()),
        report_title="Web shop (simulated)",
        codeowners=str(report / "CODEOWNERS"),
    )
    show_progress(verbose)
    print_summary(run_night(str(source), settings, verbose=verbose))
    click.echo("\nThis data is simulated. Look around with:")
    for arguments in ("table", "table failures", "table extension_attribution"):
        click.echo(f"  {_program()} {arguments} --warehouse {shlex.quote(str(warehouse))}")
    click.echo(f"\nOpen the report in a browser: {Path(write_report(settings, str(report))).as_uri()}")


def _program() -> str:
    return "flakypipe" if shutil.which("flakypipe") else shlex.quote(sys.argv[0])
