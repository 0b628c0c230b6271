import pytest

from flakypipe.core.outline import Outline, changed_symbols

SOURCE = """
LIMIT = 1

class Cart:
    @property
    def size(self):
        return 2

    @size.setter
    def size(self, value):
        self.value = 3

def outer(step=4):
    def inner():
        return 5
    return inner  # Six.
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("= 1", "= 0", {"<module>"}),
        ("return 2", "return 0", {"Cart.size"}),
        ("= 3", "= 0", {"Cart.size#2"}),
        ("step=4", "step=0", {"<module>"}),
        ("return 5", "return 0", {"outer.inner"}),
        ("return inner", "return None", {"outer"}),
        ("def inner():", "def inner(more=0):", {"outer"}),
        ("# Six.", "# Seven.", set()),
        ("LIMIT = 1\n", "\n\nLIMIT  =  1\n", set()),
        ("\n", "\r\n", set()),
        ("def outer", "def other", {"<module>", "outer", "outer.inner"}),
    ],
)
def test_an_edit_changes_the_innermost_function_and_layout_changes_none(old, new, changed):
    assert changed_symbols(Outline(SOURCE.encode()), Outline(SOURCE.replace(old, new).encode())) == changed
