import pytest

from flakypipe.errors import FlakypipeError
from flakypipe.history.record import find_test
from flakypipe.history.timeline import Timeline
from tests.support.releases import publish_histories

PYTEST, JAVA, GO, PLAYWRIGHT = KNOWN = [
    "tests.test_cart.TestTotals::test_sum[a/b - c]",
    "com.acme.CartTest::addsAnItem",
    "example.org/shop/cart::TestAdd/twice",
    "cart.spec.ts › cart › opens",
]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    tests = dict.fromkeys([*KNOWN, "org.other.CartTest::addsAnItem"], "P")
    return Timeline.of(publish_histories(tmp_path_factory.mktemp("lookup"), tests))


@pytest.mark.parametrize(
    ("typed", "test_id"),
    [
        ("tests/test_cart.py::TestTotals::test_sum[a/b - c]", PYTEST),
        (".\\tests\\test_cart.py::TestTotals::test_sum[a/b - c]", PYTEST),
        ("FAILED tests/test_cart.py::TestTotals::test_sum[a/b - c] - assert 1 == 2", PYTEST),
        ("/home/ci/shop/tests/test_cart.py::TestTotals::test_sum[a/b - c]", PYTEST),
        ("com.acme.CartTest#addsAnItem", JAVA),
        (" com.acme.CartTest.addsAnItem() ", JAVA),
        ("--- FAIL: TestAdd/twice (0.01s)", GO),
        ("[chromium] › cart.spec.ts:12:3 › cart › opens", PLAYWRIGHT),
        ("the old name", JAVA),
    ],
)
def test_a_runners_own_id_is_found(history, typed, test_id):
    assert find_test(history, typed, {"the old name": JAVA}) == test_id


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("CartTest > addsAnItem()", f" Did you mean {JAVA} or org.other.CartTest::addsAnItem?"),
        ("tests/test_cart.py::TestTotals::test_sum", f" Did you mean {PYTEST}?"),
        ("tests/test_crat.py::TestTotals::test_sum[a/b - c]", f" Did you mean {PYTEST}?"),
        ("TestAdd/twise", f" Did you mean {GO}?"),
        ("nothing like any", ""),
    ],
)
def test_a_doubtful_one_gets_suggestions(history, typed, advice):
    with pytest.raises(FlakypipeError) as error:
        find_test(history, typed, {})
    assert str(error.value) == f"The history has no test {typed}.{advice}"
