"""Define `flakypipe tickets`."""

from pathlib import Path

import click

from flakypipe.cli.github_address import address_option, api_and_token
from flakypipe.cli.options import config_option, text_or_json_option, warehouse_option
from flakypipe.cli.output import notice, print_json
from flakypipe.errors import ConfigError


@click.command()
@warehouse_option
@click.option("--github", "address", metavar="OWNER/REPO", help="The repository whose issues are kept.")
@click.option("--api-url", help="Default: that of the address, else GITHUB_API_URL, else github.com's.")
@click.option("--max", "most", type=click.IntRange(1, 200), help="How many issues may be open. Default: 10.")
@click.option("--dry-run", is_flag=True, help="Print the tickets, and ask GitHub nothing.")
@text_or_json_option
@config_option
def command(
    warehouse: str | None,
    address: str | None,
    api_url: str | None,
    most: int | None,
    dry_run: bool,
    output_format: str,
    config: Path | None,
) -> None:
    """Keep one GitHub issue for each cause of flakiness, the costliest first.

    An issue is closed when its tests are fixed or leave quarantine, and reopened when they flake again. The token comes
    from GITHUB_TOKEN or GH_TOKEN.
    """
    from flakypipe.config import load_settings
    from flakypipe.exports.tickets.causes import Ticket, tickets_of
    from flakypipe.exports.tickets.issues import update_issues
    from flakypipe.github import GitHub
    from flakypipe.warehouse import Warehouse

    def fields(ticket: Ticket | None) -> dict[str, object]:
        return vars(ticket) | {"body": ticket.body} if ticket else {}

    settings = load_settings(config, warehouse=warehouse, tickets_max=most, tickets_api_url=api_url)
    tickets = tickets_of(Warehouse(settings.warehouse).published(), settings)
    if dry_run:
        shown = tickets[: settings.tickets_max]
        rows, lines = list(map(fields, shown)), [f"# {ticket.title}\n\n{ticket.body}\n" for ticket in shown]
    else:
        if not (named := address or settings.tickets_github):
            raise ConfigError("Say where the issues go with --github OWNER/REPO, or give --dry-run.")
        name, api_of_address = address_option(None, None, named)
        api, token = api_and_token(settings.tickets_api_url or "", api_of_address)
        if not (token := settings.tickets_token.get_secret_value() if settings.tickets_token else token):
            raise ConfigError("GITHUB_TOKEN or GH_TOKEN must hold a token that may write the repository's issues.")
        done = list(update_issues(GitHub(api, token, on_wait=notice), name, tickets, settings))
        rows = [{"action": action, "number": number} | fields(ticket) for action, number, ticket in done]
        lines = [f"#{number} {action} {ticket.title if ticket else ''}".strip() for action, number, ticket in done]
    if output_format == "json":
        print_json(rows)
    else:
        click.echo("\n".join(lines) or "No cause of flakiness needs a ticket.")
