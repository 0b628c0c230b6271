import pytest

from flakypipe.errors import ConfigError
from flakypipe.readers.codeowners import CodeOwnersFile

GITHUB = """\
# Everything else
*            @org/everyone
/tests/pay/  @org/pay @org/risk  # and not @org/cart
*.js         someone@example.com
/tests/pay/generated/
"""
GITLAB = """\
[Backend][2] @backend
tests/
tests/pay/ @pay
^[Quality]
*.py @quality
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_last_matching_rule_decides_however_the_file_was_saved(tmp_path, encoding, newline):
    (tmp_path / "CODEOWNERS").write_text(GITHUB, encoding, newline=newline)
    owners = CodeOwnersFile(str(tmp_path / "CODEOWNERS"))
    assert owners.of("tests/cart.py") == ["@org/everyone"]
    assert owners.of(".\\tests\\pay\\card.py") == ["@org/pay", "@org/risk"]
    assert owners.of("tests/pay/generated/card.py") == []
    assert owners.of("web/cart.js") == ["<address>"]


def test_gitlab_sections_add_up_and_have_default_owners(tmp_path, monkeypatch):
    (tmp_path / "CODEOWNERS").write_text(GITLAB)
    monkeypatch.chdir(tmp_path)
    assert CodeOwnersFile("CODEOWNERS").of("tests/cart.py") == ["@backend", "@quality"]
    assert CodeOwnersFile("CODEOWNERS").of("tests/pay/card.rb") == ["@pay"]


def test_a_missing_or_unreadable_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="There is no CODEOWNERS file at"):
        CodeOwnersFile(str(tmp_path / "CODEOWNERS"))
    (tmp_path / "CODEOWNERS").write_text("tests/[a @org/a\n")
    with pytest.raises(ConfigError, match=r"CODEOWNERS has a pattern that cannot be read: .* tests/\[a"):
        CodeOwnersFile(str(tmp_path / "CODEOWNERS"))


@pytest.mark.parametrize(
    ("rules", "path", "owners"),
    [
        ("[A]\n*.py @old\n[B]\n*.rb @b\n[a]\n*.py @new", "x.py", ["@new"]),
        ("[A] @one\n*.rb\n[A] @two\n*.py", "x.rb", ["@one"]),
        ("* @all\n!*.lock\nuv.lock @late", "uv.lock", []),
        ("* @all\n[A]\n* @a\n!/gen/", "gen/x.py", ["@all"]),
        ("unit/cart/ @cart", "tests/unit/cart/x.py", ["@cart"]),
        ("/unit/ @cart", "tests/unit/x.py", []),
        ("tests @qa", "tests/x.py", []),
        ("/tests/** @qa", "tests/deep/x.py", []),
        ("/tests/**/*.py @qa", "tests/.x.py", ["@qa"]),
        ("test_[ab].py @qa", "tests/test_b.py", ["@qa"]),
        ("my\\ tests/ @qa", "my tests/x.py", ["@qa"]),
        ("* @@maintainer @org/team/sub a@example.com", "x.py", ["@@maintainer", "@org/team/sub", "<address>"]),
        ("* @a # and @b", "x.py", ["@a", "@b"]),
    ],
)
def test_gitlabs_rules(tmp_path, rules, path, owners):
    (tmp_path / ".gitlab").mkdir()
    (tmp_path / ".gitlab/CODEOWNERS").write_text(rules)
    assert CodeOwnersFile(str(tmp_path / ".gitlab/CODEOWNERS")).of(path) == owners


def test_on_github_an_inner_slash_anchors_and_a_bare_name_takes_a_folder(tmp_path):
    (tmp_path / "CODEOWNERS").write_text("tests @qa\nunit/cart/ @cart\n")
    assert CodeOwnersFile(str(tmp_path / "CODEOWNERS")).of("tests/unit/cart/x.py") == ["@qa"]
