"""`make docs` writes the reference page from the declarations of the tables and settings."""

import json

from flakypipe.config import Settings
from flakypipe.tables import declaration
from flakypipe.tables.catalog import PUBLISHED
from tests.support.environment import PROJECT

PAGE = PROJECT / "docs/reference.md"
OPENING = """<!-- Written by `make docs`. Edit the declarations in flakypipe/config/ and flakypipe/tables/ instead. -->

# Reference

```sh
flakypipe --help          # Lists the commands. Each has a --help of its own.
flakypipe table           # Lists the tables.
```

This page has every [setting](#settings) and every [table](#tables).
"""
TYPES = {
    declaration.TEXT: "text",
    declaration.INT: "integer",
    declaration.LONG: "integer",
    declaration.NUMBER: "number",
    declaration.FLAG: "boolean",
    declaration.DAY: "date",
    declaration.TIME: "timestamp",
}


def row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def quoted(values):
    return ", ".join(f"`{value}`" for value in values)


def tables():
    yield from ("", "## Tables", "")
    yield 'Read one with `flakypipe table NAME`, with `flakypipe.read_table("NAME", warehouse)`, or with any Delta'
    yield "reader at `WAREHOUSE/tables/NAME`. Times are UTC. A type with `?` can be null. [The method](method.md)"
    yield "defines the terms."
    for table in PUBLISHED.values():
        yield from ("", f"### {table.name}", "", f"One row per {table.grain}.")
        yield from [f"Key: {quoted(table.key)}."] * bool(table.key)
        yield from [f"It is [private](dataset.md#authors), and lives at `WAREHOUSE/{table.folder}`."] * table.is_private
        yield from ("", row("Column", "Type", "Meaning"), "|---|---|---|")
        for column in table.columns:
            values = f" One of {quoted(column.allowed)}." * bool(column.allowed)
            yield row(f"`{column.name}`", TYPES[column.type] + "?" * column.is_optional, column.description + values)


def settings():
    yield from ("## Settings", "")
    yield "A setting comes from its flag, else from the variable `FLAKYPIPE_` plus its name in capitals, else from"
    yield "`flakypipe.toml` in the current folder or the file that `--config` or `FLAKYPIPE_CONFIG` names. In a"
    yield "variable, write lists and tables as JSON. Keep `anonymization_key` out of files: use its variable."
    yield from ("", row("Setting", "Default", "Meaning"), "|---|---|---|")
    defaults = Settings.model_construct().model_dump(mode="json")
    for name, field in Settings.model_fields.items():
        default = "" if defaults[name] in (None, [], {}) else f"`{json.dumps(defaults[name])}`"
        yield row(f"`{name}`", default, field.description)


def text():
    return "\n".join([OPENING, *settings(), *tables()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
