"""Define the commands that maintain a warehouse."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import click

from flakypipe.cli.options import as_of_option, config_option, format_option, warehouse_option
from flakypipe.cli.output import notice, print_rows
from flakypipe.core.text import counted
from flakypipe.errors import ConfigError, FlakypipeError


@click.command()
@warehouse_option
@format_option
@click.option("--fail-if-stale", is_flag=True, help="Exit with 1 if the current release is stale; for alerts.")
@as_of_option
@config_option
def releases(
    warehouse: str | None, output_format: str, fail_if_stale: bool, as_of: date | None, config: Path | None
) -> None:
    """List the kept releases, the current one first."""
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse

    settings = load_settings(config, warehouse=warehouse)
    house = Warehouse(settings.warehouse)
    current = house.published()
    rows = (
        {
            "release_id": release.release_id,
            "as_of": release.as_of,
            "created_at": release.created_at.replace(microsecond=0),
            "notices": " ".join(release.notices),
        }
        for release in house.releases()
    )
    print_rows(["release_id", "as_of", "created_at", "notices"], rows, output_format)
    if fail_if_stale and current.is_stale(as_of or datetime.now(UTC).date(), settings.stale_after_days):
        raise FlakypipeError(f"The tables are stale: they are as of {current.release.as_of}.")


@click.command()
@click.argument("release_id")
@warehouse_option
@config_option
def rollback(release_id: str, warehouse: str | None, config: Path | None) -> None:
    """Publish the tables of an earlier release again.

    Results read since then stay stored, and count again from the next run.
    """
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse
    from flakypipe.warehouse.delta import mirror
    from flakypipe.warehouse.rollback import roll_back

    house = Warehouse(load_settings(config, warehouse=warehouse).warehouse)
    release = roll_back(house, release_id)
    mirror(house.published())
    notice(f"Published the tables of {release_id}, as of {release.as_of}, as release {release.release_id}.")


@click.command()
@click.argument("release_id", required=False)
@warehouse_option
@config_option
def recover(release_id: str | None, warehouse: str | None, config: Path | None) -> None:
    """Restore a lost, damaged or outdated release.json.

    It takes the newest record under releases/, or that of RELEASE_ID.
    """
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse
    from flakypipe.warehouse.delta import mirror
    from flakypipe.warehouse.rollback import recover

    house = Warehouse(load_settings(config, warehouse=warehouse).warehouse)
    if release := recover(house, release_id):
        mirror(house.published())
        notice(f"Restored release {release.release_id}, as of {release.as_of}.")
    else:
        notice("The release record is sound, so nothing was changed. `flakypipe rollback` goes back a release.")


@click.command()
@warehouse_option
@click.option("--keep-releases", type=int, help="How many releases to keep, the current one included.")
@click.option("--now", is_flag=True, help="Do not wait out the grace period. Use only while no run is going.")
@config_option
def clean(warehouse: str | None, keep_releases: int | None, now: bool, config: Path | None) -> None:
    """Delete old releases and the files only they need.

    Every run does this too, after it publishes.
    """
    from flakypipe.config import load_settings
    from flakypipe.warehouse import Warehouse
    from flakypipe.warehouse.delta import mirror
    from flakypipe.warehouse.retention import clean

    settings = load_settings(config, warehouse=warehouse, keep_releases=keep_releases, grace_hours=0 if now else None)
    house = Warehouse(settings.warehouse)
    mirror(house.to_build_on() or house.published())
    deleted = clean(house, settings.keep_releases, timedelta(hours=settings.grace_hours))
    notice(f"Deleted {counted(len(deleted), 'file')}, {sum(entry.size for entry in deleted) / 1e6:,.1f} MB.")


@click.command()
@click.argument("authors", nargs=-1, required=True)
@config_option
def pseudonym(authors: tuple[str, ...], config: Path | None) -> None:
    """Print the pseudonym of each of AUTHORS, for the settings erased_authors and dataset_bots.

    Give each as the commits do: usually the bare address.
    """
    from flakypipe.config import load_settings

    anonymizer = load_settings(config).anonymizer
    if anonymizer is None:
        raise ConfigError("Set FLAKYPIPE_ANONYMIZATION_KEY to the key that the pipeline runs with.")
    for author in authors:
        click.echo(anonymizer.pseudonym(author))
