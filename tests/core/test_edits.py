import pytest

from flakypipe.core.edits import Edits


@pytest.mark.parametrize(
    ("test_id", "file", "edited", "other"),
    [
        ("tests.test_cart.TestPay::test_card[a.b]", "", "tests/test_cart.py", "old/test_cart.py"),
        ("tests.test_cart::test_add", "", "./api\\tests\\test_cart.py", "shop/cart.py"),
        ("api.tests.test_cart::test_add", "", "tests/test_cart.py", "tests/test_cart.md"),
        ("tests/test_cart.py::test_add", "", "tests/test_cart.py", "tests/test_pay.py"),
        ("tests.test_cart.test_add", "", "tests/test_cart.py", "tests/test_pay.py"),
        ("shop.CartTest$Inner::adds", "", "core/src/test/kotlin/CartTest.kt", "src/main/java/shop/Cart.java"),
        ("Sizes/CartTest::Adds/0", "", "shop/cart_test.cc", "shop/cart.cc"),
        ("CartTest::Adds", "", "shop/cart_unittest.cc", "shop/pay_unittest.cc"),
        ("example.com/shop/cart::TestAdd/empty", "", "cart/add_test.go", "pay/add_test.go"),
        ("example.com/shop::TestAdd", "", "add_test.go", "shop.go"),
        ("//shop/cart:cart_test", "", "shop/cart/BUILD", "shop/cartography/BUILD"),
        ("cart.spec.ts › checkout › pays", "", "e2e/cart.spec.ts", "e2e/minicart.spec.ts"),
        ("shop::cart adds", "", "tests/cart.rs", "tests/pay.rs"),
        ("shop cart::tests::adds", "", "src/cart/mod.rs", "src/lib.rs"),
        ("shop tests::adds", "", "src/lib.rs", "src/cart.rs"),
        ("checkout pays", "/home/ci/shop/web/cart.test.js", "web/cart.test.js", "web/cart.js"),
    ],
)
def test_a_test_is_found_by_its_file_or_its_id(test_id, file, edited, other):
    assert Edits([other]).editing_path(test_id, file) is None
    assert Edits([other, edited]).editing_path(test_id, file) is not None
