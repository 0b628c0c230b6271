import json

import pytest

from flakypipe.config import Settings, load_settings
from flakypipe.config.key_pattern import match_key
from flakypipe.errors import ConfigError, InputError

PATTERN = "{branch}/{commit}/{run_id}/**"
SHA = "0123456789abcdef" * 2 + "01234567"


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (f"main/{SHA}/7/a.xml", ("main", SHA, "7")),
        (f"fix/deadbeef/{SHA}/7/unit/linux/a.xml", ("fix/deadbeef", SHA, "7")),
        ("fix/1234567/abc1234/9876543210/unit/a.xml", ("fix/1234567", "abc1234", "9876543210")),
        ("fix%2Flogin/r12/7/a.xml", ("fix/login", "r12", "7")),
        ("main/r12/7/unit/a.xml", ("main", "r12", "7")),
    ],
)
def test_the_commit_is_found_though_branches_and_folders_both_have_slashes(key, expected):
    assert tuple(match_key(PATTERN, key).values()) == expected


def test_a_key_that_fits_two_ways_is_not_guessed_at():
    with pytest.raises(InputError, match="more than one way"):
        match_key(PATTERN, "fix/login/r12/7/a.xml")
    assert match_key("{branch}/{commit}/{run_id}/*", "fix/login/r12/7/a.xml")["commit"] == "r12"


def test_fixed_text_in_a_pattern_is_only_text():
    assert match_key("c++ (ci)/{commit}/**/*.xml", "c++ (ci)/r1/a.xml") == {"commit": "r1"}
    assert match_key("{commit}/*.xml", "r1/axml") is None


def test_a_pattern_that_ends_at_a_folder_takes_what_is_in_it():
    assert load_settings(key_pattern="/{branch}\\{commit}/").key_pattern == "{branch}/{commit}/**"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"key_pattern": "{branch}/**"}, "needs {commit}"),
        ({"key_pattern": "{sha}/**"}, "{sha} is not one of"),
        ({"key_pattern": "{commit}/{commit}/*"}, "twice"),
        ({"key_pattern": "{commit/**"}, "brace"),
        ({"key_pattern": "s3://bucket/{commit}/**"}, "leave out the bucket"),
        ({"aliases": {"a": "b", "b": "c", "c": "b"}}, "a -> b -> c -> b"),
        ({"infrastructure_patterns": ["(disk"]}, "not a regular expression"),
        ({"infrastructure_patterns": ["a{99999999999}"]}, "not a regular expression"),
        ({"infrastructure_patterns": ["disk full|"]}, "would hide real failures"),
        ({"outcome_words": {"green": "GOOD"}}, "outcome_words.green"),
    ],
)
def test_an_unusable_setting_is_refused_when_it_loads(setting, message):
    with pytest.raises(ConfigError, match=message):
        load_settings(**setting)


def test_a_chain_of_renames_leads_to_its_end():
    assert load_settings(aliases={"a": "b", "b": "c"}).aliases == {"a": "c", "b": "c"}


def test_only_settings_that_change_what_is_read_cause_a_new_reading():
    def choices(**settings):
        return json.dumps(Settings(**settings).reading_choices)

    assert choices(aliases={"a": "b"}, infrastructure_patterns=["x"], main_branch="trunk", source="s") == choices()
    changed = [
        choices(key_pattern=PATTERN),
        choices(date_order="day-first"),
        choices(outcome_words={"0": "PASSED"}),
    ]
    assert len({choices(), *changed}) == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_settings_file_as_typed_on_windows(tmp_path, encoding):
    file = tmp_path / "flakypipe.toml"
    text = 'Main-Branch\xa0=\xa0"dé\xa0v"\xa0\r\njudge = "Rule"\r\ndate_order = "Day first"\r\n'
    file.write_bytes(text.encode(encoding))
    settings = load_settings(file)
    assert (settings.main_branch, settings.judge, settings.date_order) == ("dé\xa0v", "rule", "day-first")


def test_a_project_may_be_named_like_a_setting(tmp_path):
    (file := tmp_path / "flakypipe.toml").write_text('[projects]\nengine = ["engine/*"]\nsource = ["src/*"]\n')
    assert load_settings(file).projects == {"engine": ["engine/*"], "source": ["src/*"]}


def test_a_project_of_several_words_or_one_pattern_may_be_named_like_a_setting(tmp_path):
    (file := tmp_path / "flakypipe.toml").write_text('[projects]\nrun-url = ["url/*"]\njudge = "judge/*"\n')
    assert load_settings(file).projects == {"run-url": ["url/*"], "judge": ["judge/*"]}


def test_a_line_separator_inside_a_text_stays_there(tmp_path):
    (file := tmp_path / "flakypipe.toml").write_text('[aliases]\r"a\u2028b" = "c"\r', "utf-8")
    assert load_settings(file).aliases == {"a\u2028b": "c"}


def test_a_setting_added_below_a_heading_is_not_taken_for_an_alias(tmp_path):
    file = tmp_path / "flakypipe.toml"
    file.write_text('[aliases]\nold = "new"\nmain_branch = "trunk"\n')
    with pytest.raises(ConfigError, match="main_branch is inside"):
        load_settings(file)
