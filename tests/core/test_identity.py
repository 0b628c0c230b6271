import pytest

from flakypipe.core import identity


@pytest.mark.parametrize(
    ("raw", "stable"),
    [
        ("t[a.Row@1b6d3586]", "t[a.Row@HASH]"),
        ("t[[Ljava.lang.String;@e111c7c]", "t[[Ljava.lang.String;@HASH]"),
        ("t[A$$Lambda$41/0x0000000800c0b000@4554617c]", "t[A$$Lambda@HASH]"),
        ("t[Mock for Cart, hashCode: 1234567]", "t[Mock for Cart, hashCode: HASH]"),
        ("t[<Cart object at 0x7f3a2c1d0e50>]", "t[<Cart object at 0xADDRESS>]"),
        ("is #<Cart:0x000055d0a1b2c3d4 @n=1>", "is #<Cart:0xADDRESS @n=1>"),
        ("TestA/&{0xc000123456}", "TestA/&{0xADDRESS}"),
    ],
)
def test_addresses_that_change_between_runs_are_normalised(raw, stable):
    assert identity.normalise(raw) == stable == identity.normalise(stable)
    assert not identity.are_normal(["plain", raw])


@pytest.mark.parametrize(
    "name", ["t[0xDEADBEEF]", "t[Ada@cafe.org]", "t[react@16]", "t[action@1b6d3586]", "@repo//a:t"]
)
def test_real_parameters_are_kept(name):
    assert identity.normalise(name) == name


def test_overlong_ids_are_shortened_and_stay_distinct():
    first, second = (identity.normalise("x" * 5000 + end) for end in "ab")
    assert len(first) == identity.LONGEST_ID
    assert first != second


def test_ids_split_into_what_built_them():
    assert identity.split_id(identity.join_id("x/p", "TestA/b::c")) == ("x/p", "TestA/b::c")
    assert identity.split_id(identity.join_id("x/p", "")) == ("x/p", "")
    assert identity.split_nextest_id(identity.nextest_id("c::bin/x", "m::t")) == ("c::bin/x", "m::t")
    assert identity.split_playwright_id(identity.playwright_id("a\\b.ts", "", "c", "d")) == ("a/b.ts", ["c", "d"])
    assert {identity.bazel_id(label) for label in ("//a:t", "@//a:t", "@@//a:t")} == {"//a:t"}


def test_the_file_settles_a_pytest_node_id_that_cannot_be_guessed():
    node_id = "v1.2/test_a.py::describe_cart::test_adds[a::b]"
    assert identity.pytest_node_id(identity.pytest_test_id(node_id), "v1.2/test_a.py") == node_id
