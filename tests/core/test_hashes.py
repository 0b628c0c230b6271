import pytest

from flakypipe.core.hashes import full_names

WHOLE = "9fceb02d0ae598e95dc970b74767f19372d61af8"
TWIN = "9fceb02" + "f" * 33


@pytest.mark.parametrize(
    ("commits", "names"),
    [
        ([WHOLE, WHOLE[:7], WHOLE[:12].upper()], {WHOLE[:7]: WHOLE, WHOLE[:12].upper(): WHOLE}),
        ([WHOLE.upper()], {WHOLE.upper(): WHOLE}),
        ([WHOLE[:7], WHOLE[:12]], {WHOLE[:7]: WHOLE[:12]}),
        (["9FCEB02", "9fceb02"], {"9FCEB02": "9fceb02"}),
        (["1234567", "1234567" + "a" * 33], {"1234567": "1234567" + "a" * 33}),
        ([WHOLE, TWIN, WHOLE[:7], WHOLE[:8]], {WHOLE[:8]: WHOLE}),
        ([WHOLE, WHOLE[:6]], {}),
        (["1234567", "12345678", "CAFE1234", "Release-1", "release-1"], {}),
    ],
)
def test_spellings_of_one_hash(commits, names):
    assert full_names(commits) == names
