"""The data card. Its front matter is what Hugging Face `datasets` reads to find the files."""

from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.dataset.export import Export
from flakypipe.tables.dataset import RARE, TASKS


def render_card(export: Export, version: str, folder: str = "") -> str:
    """`folder` leads from the card to the version's files."""
    loader = jinja2.PackageLoader("flakypipe.dataset", ".")
    environment = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.get_template("card.md.jinja")
    counts = {
        task: {split: _counts(export, rows) for split, rows in splits.items()} for task, splits in export.tables.items()
    }
    return template.render(export=export, version=version, folder=folder, tasks=TASKS, counts=counts, rare=RARE)


def _counts(export: Export, rows: pa.Table) -> dict[str, Any]:
    weights = rows["weight"].to_numpy() if "weight" in rows.column_names else [1] * len(rows)
    positives = pc.sum(rows["label"], min_count=0).as_py()
    times = export.commits.loc[rows["commit"].unique().to_pylist(), "committed_at"]
    # The day of a first or last commit would point to that commit.
    form = "%Y-%m" if export.profile == "shareable" else "%Y-%m-%d"
    return {
        "rows": len(rows),
        "positives": positives,
        "positive_share": positives / max(sum(weights), 1),
        "confirmed": pc.sum(pc.equal(rows["label_source"], "reruns"), min_count=0).as_py(),
        "span": f"{times.min():{form}} to {times.max():{form}}" if len(times) else "",
    }
