"""Erasing a person and rotating the key, as docs/dataset.md describes them."""

import shutil

import pyarrow.parquet as pq

from flakypipe.core.privacy import Anonymizer
from flakypipe.tables.judged import AUTHOR_ATTRIBUTION
from flakypipe.tables.store import AUTHORS
from flakypipe.warehouse import Warehouse
from tests.support.pipeline import KEY, rows_of


def found_in(folder, texts):
    """Those of the texts that any file holds, whether or not a release lists it."""
    contents = [
        str(pq.ParquetFile(file).read().to_pydict()) if file.suffix == ".parquet" else file.read_text()
        for file in folder.rglob("*")
        if file.is_file()
    ]
    return {text for text in texts if any(text in content for content in contents)}


def cleaned(warehouse, cli, tmp_path):
    copy = shutil.copytree(warehouse, tmp_path / "copy")
    assert cli("clean", "--warehouse", copy, "--keep-releases", 1, "--now").exit_code == 0
    return copy


def test_the_pseudonym_command_names_an_author_as_the_pipeline_does(nights, cli, monkeypatch):
    assert "FLAKYPIPE_ANONYMIZATION_KEY" in cli("pseudonym", nights.erased).output
    monkeypatch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", KEY)
    printed = cli("pseudonym", f" {nights.erased.upper()} ").stdout.strip()
    assert ("c3", printed) in rows_of(Warehouse(str(nights.early)).published(), AUTHORS, "commit", "author")


def test_an_erased_person_is_in_no_file_after_clean(nights, cli, tmp_path):
    everyone = {Anonymizer(KEY).pseudonym(author) for author in nights.authors}
    others = everyone - {Anonymizer(KEY).pseudonym(nights.erased)}
    assert set(Warehouse(str(nights.later)).published().read(AUTHOR_ATTRIBUTION)["author"].to_pylist()) == others
    assert found_in(nights.later, everyone) == everyone
    assert found_in(cleaned(nights.later, cli, tmp_path), everyone | set(nights.authors)) == others


def test_a_shareable_export_tells_nothing_of_an_erased_persons_commits(sound, nights, export_of, rows_by_key):
    theirs = {row["timestamp"] for row in nights.commits if row["author"] == nights.erased}

    def told(export):
        rows, times = rows_by_key(export, "commit_breaks"), export.commits["committed_at"]
        return [row for commit, row in rows.items() if row["files"] and times[commit].isoformat() in theirs]

    assert told(sound)
    assert not told(export_of(nights.later))
    assert not told(export_of(nights.early, erased_authors=[Anonymizer(KEY).pseudonym(nights.erased)]))


def test_a_new_key_renames_authors_still_in_the_source_and_forgets_the_rest(nights, cli, tmp_path):
    old, new = Anonymizer(KEY), Anonymizer(nights.new_key)
    still_in_source = [row for row in nights.commits[54:] if row["author"] != nights.erased]
    expected = {(row["commit"], new.pseudonym(row["author"])) for row in still_in_source}
    assert rows_of(Warehouse(str(nights.rotated)).published(), AUTHORS, "commit", "author") == expected
    gone = {new.pseudonym(nights.erased), *map(old.pseudonym, nights.authors), KEY, nights.new_key}
    assert found_in(cleaned(nights.rotated, cli, tmp_path), gone) == set()
