import re

import pytest

from flakypipe.cli.main import main
from tests.support import reference_docs
from tests.support.environment import PROJECT

MANUAL = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def test_the_reference_matches_the_declarations():
    assert reference_docs.PAGE.read_text(encoding="utf-8") == reference_docs.text(), "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, PROJECT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_leads_to_every_page_and_names_every_command():
    readme = MANUAL[0].read_text(encoding="utf-8")
    assert [page.name for page in MANUAL[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in main.list_commands(None) if f"`{name}`" not in readme] == []
