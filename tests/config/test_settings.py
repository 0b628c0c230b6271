import pytest

from flakypipe.config import load_settings
from flakypipe.errors import ConfigError


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "flakypipe.toml"


def test_flags_come_before_variables_and_variables_before_the_file(file, monkeypatch):
    file.write_text('warehouse = "file"\nmain_branch = "file"\nwindow_days = 7')
    monkeypatch.setenv("FLAKYPIPE_WAREHOUSE", "variable")
    monkeypatch.setenv("FLAKYPIPE_MAIN_BRANCH", "variable")
    settings = load_settings(warehouse="flag", main_branch=None)
    assert (settings.warehouse, settings.main_branch, settings.window_days) == ("flag", "variable", 7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_however_it_was_saved(file, encoding):
    file.write_bytes('Main-Branch = "développement"\r\n\r\njudge = "Rule"\r\n'.encode(encoding))
    assert (load_settings().main_branch, load_settings().judge) == ("développement", "rule")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("window_day = 7", r"no setting window_day \(did you mean window_days\?\)"),
        ("window_days = 0", "Setting window_days: Input should be greater than or equal to 1"),
        ("main_branch = “main”", "not valid TOML.*straight quotes"),
        ("[aliases]\nwindow_days = 7", r"window_days is inside \[aliases\]"),
        ("[spark_conf]\nwindow_days = 0", r"window_days is inside \[spark_conf\]"),
        ('[projects]\ndate_order = "Day first"', r"date_order is inside \[projects\]"),
    ],
)
def test_a_mistake_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_settings()


def test_the_key_is_never_shown(file, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_ANONYMIZATION_KEY", "open sesame")
    assert "sesame" not in repr((load_settings(), load_settings().anonymizer))


def test_the_settings_of_the_tables_hold_no_secret():
    secrets = {"anonymization_key": "a", "tickets_token": "b", "notify_to": ["c"], "notify_owners": {"@team": "d"}}
    assert load_settings(**secrets).of_tables() == load_settings().of_tables()
