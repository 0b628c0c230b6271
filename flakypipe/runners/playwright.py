"""Write the list of Playwright tests that `select` skips."""

from flakypipe.ci.select.result import Pick, Selection, Skip, as_lines, runners_like, skipped_units
from flakypipe.core.identity import TITLE_SEPARATOR, split_playwright_id
from flakypipe.errors import ConfigError


def playwright_list(selection: Selection) -> str:
    """Return the text of a file for `--test-list-invert`."""
    if selection.split:
        raise ConfigError("Playwright divides its tests itself. Leave --split out, and give it --shard=I/N.")
    lines = skipped_units(selection, runners_like("playwright"), _lines)
    return as_lines(["# Made by flakypipe select. Use: playwright test --test-list-invert FILE", *sorted(lines)])


def _lines(test: Pick | Skip) -> list[str]:
    """Return a test's lines. A line also matches a `describe` of its name, so a pick spares its parents' lines too."""
    file, titles = split_playwright_id(test.test_id)
    run, _, project = test.variant.rpartition("/")
    if not f"{project}{test.test_id}".isprintable() or not all(map(_can_be_written, [file, *titles])):
        if isinstance(test, Skip):
            return []
        titles = [title.strip() for title in titles]
    # A variant with one part names either a project, or a run whose project has no name.
    projects = [project] if run or not project else [project, ""]
    depths = range(1, len(titles) + 1)
    return [
        TITLE_SEPARATOR.join([f"[{name}]", file, *titles[:depth]])
        for name in projects
        for depth in (depths if isinstance(test, Pick) else depths[-1:])
        if TITLE_SEPARATOR.strip() not in name
    ]


def _can_be_written(part: str) -> bool:
    return part == part.strip() != "" and TITLE_SEPARATOR.strip() not in part
