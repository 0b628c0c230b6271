"""What differs on Windows, as far as another system can show it."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from flakypipe.cli.main import main

NAME = "test_\N{CHECK MARK}_\N{CJK UNIFIED IDEOGRAPH-65E5}"


@pytest.mark.parametrize("output_format", ["table", "csv", "spreadsheet"])
def test_a_narrow_code_page_loses_no_character(tmp_path, output_format):
    (tmp_path / "a.xml").write_text(f"<testsuite><testcase name='{NAME}'/></testsuite>", encoding="utf-8")
    command = [sys.executable, "-m", "flakypipe", "inspect", tmp_path / "a.xml", "--format", output_format]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert NAME in done.stdout.decode()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("test --reports *.xml -- runner *.xml", {"reports": ("*.xml",), "words": ("runner", "*.xml")}),
        ("inspect *.xml", {"files": (Path("stale.xml"),)}),
    ],
)
def test_a_wildcard_is_expanded_only_where_it_must_mean_files(tmp_path, monkeypatch, words, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stale.xml").touch()
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["flakypipe", *words.split()])
    monkeypatch.setattr(main.get_command(None, sys.argv[1]), "callback", lambda **given: given)
    assert main(standalone_mode=False).items() >= expected.items()
