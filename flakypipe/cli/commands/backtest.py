"""Define `flakypipe backtest`."""

from pathlib import Path

import click

from flakypipe.cli.options import config_option, warehouse_option
from flakypipe.cli.output import notice, show_progress
from flakypipe.errors import ConfigError, StorageError
from flakypipe.ranking.budget import parse_share


def _shares(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> list[float] | None:
    return [_share(part) for text in texts for part in text.split(",")] or None


def _share(text: str) -> float:
    if (share := parse_share(text)) is None:
        raise ConfigError(f"{text!r} is not a share from 0% to 100%, such as 25%.")
    return share


@click.command()
@click.option("--budget", "budgets", multiple=True, callback=_shares, metavar="SHARE", help="Such as 25%. Repeatable.")
@click.option("--recall", metavar="SHARE", help="Recommend a budget that catches this share of breaks. Default: 85%.")
@click.option(
    "--breaks",
    type=click.Choice(["repeated", "judged"], case_sensitive=False),
    help="A break is two failures in a row after a pass, or what the judge calls a breakage (the default).",
)
@click.option("--save/--no-save", default=True, help="Keep the result in the warehouse for the report (the default).")
@click.option("--format", "output_format", type=click.Choice(["table", "json"], case_sensitive=False), default="table")
@warehouse_option
@config_option
def command(
    budgets: list[float] | None,
    recall: str | None,
    breaks: str | None,
    save: bool,
    output_format: str,
    warehouse: str | None,
    config: Path | None,
) -> None:
    """Replay the history to see what `select` would have caught and saved, beside simple strategies."""
    from flakypipe.cli.backtest_table import describe
    from flakypipe.config import load_settings
    from flakypipe.exports.backtest.replay import backtest, save_backtest
    from flakypipe.warehouse import Warehouse

    settings = load_settings(
        config,
        warehouse=warehouse,
        backtest_budgets=budgets,
        backtest_recall=None if recall is None else _share(recall),
        backtest_breaks=breaks,
    )
    show_progress()
    snapshot = Warehouse(settings.warehouse).published()
    result = backtest(snapshot, settings)
    click.echo(result.model_dump_json(indent=1) if output_format == "json" else describe(result))
    if save:
        try:
            save_backtest(snapshot, result)
        except StorageError as error:
            notice(f"The result was not saved for the report. {error}")
