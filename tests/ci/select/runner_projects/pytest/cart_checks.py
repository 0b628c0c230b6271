import pytest


def test_add():
    pass


def test_add_more():
    pass


@pytest.mark.parametrize("text", ["a b", "a b]c", "$(x) '\"@", "é\n"])
def test_odd(text):
    pass


class TestPay:
    def test_card(self):
        pass

    def test_add(self):
        pass
