import pytest

from flakypipe.core.titles import pull_request_in, title_of


@pytest.mark.parametrize(
    ("message", "title", "number"),
    [
        ("", "", None),
        ("Round taxes (#12)\n\nSigned-off-by: Zed", "Round taxes (#12)", 12),
        ("Merge pull request #12 from zed/taxes", "Merge pull request #12", 12),
        ("Merge pull request #12 from zed/taxes\r\n\r\nRound taxes", "Round taxes (#12)", 12),
        ("Merge pull request #12 in SHOP/web from zed/taxes to main", "Merge pull request #12", 12),
        ('Revert "Merge pull request #12 from zed/taxes"', 'Revert "Merge pull request #12"', None),
        ("Merged in zed/taxes (pull request #12)", "Merge pull request #12", 12),
        ("Merge branch 'zed/x' into 'main'\n\nRound taxes\n\nSee merge request a/b!12", "Round taxes (!12)", 12),
        ("Merge branch 'main' of example.org:zed/shop", "Merge a branch", None),
        ("Merge remote-tracking branch 'zed/main' (#12)", "Merge a branch (#12)", 12),
        ("Merge zed/taxes into main", "Merge a branch", None),
        ("Auto merge of #12 - zed:taxes, r=yan", "Auto merge of #12", 12),
        ("Round taxes, thanks to Zed Y (#12)", "Round taxes, thanks to <someone> (#12)", 12),
        ("Round taxes for @zed", "Round taxes for <someone>", None),
        ("add Zed Young <zed@example.org> to the list", "add <someone> to the list", None),
        ("Keep some writer's place", "Keep <someone>'s place", None),
        ("Merge carts with @types/node and @pytest.fixture", "Merge carts with @types/node and @pytest.fixture", None),
        ("x " * 300 + "(#12)", "x " * 89 + "x… x x x x x x x (#12)", 12),
    ],
)
def test_a_title_keeps_its_pull_request_and_names_nobody(message, title, number):
    assert title_of(message, "Some Writer <w@example.org>") == title == title_of(title)
    assert pull_request_in(title) == number
