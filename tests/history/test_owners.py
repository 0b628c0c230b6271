from datetime import date

import pytest

from flakypipe.history.owners import Owners
from flakypipe.tables.inputs import CHANGES
from tests.support.pipeline import publish_rows

RULES = """\
/test_root.py @root
/tests/pay/ @pay
/services/api/ @api
/src/test/java/com/acme/cart/ @cart
/billing/src/test/java/com/acme/billing/ @billing
/android/ @android
/web/e2e/ @web
/internal/queue/ @queue
"""
CHANGED = [
    "services/api/tests/test_routes.py",
    "android/app/src/test/kotlin/com/acme/ui/MenuTest.kt",
    "web/e2e/a.spec.ts",
]


@pytest.fixture(scope="module")
def owners(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owners")
    (folder / "CODEOWNERS").write_text(RULES)
    snapshot = publish_rows(folder, date(2026, 3, 1), {CHANGES: [{"commit": "c", "path": path} for path in CHANGED]})
    return Owners(str(folder / "CODEOWNERS"), snapshot)


@pytest.mark.parametrize(
    ("test", "owner"),
    [
        (["test_root.py::test_a"], "@root"),
        (["test_root::test_a[x/y.py]"], "@root"),
        (["test_root.TestA::test_a"], "@root"),
        (["tests.pay.test_card.TestRefund.TestLate::test_a"], "@pay"),
        (["tests.pay.checks.Refund::test_a", None, "pytest"], "@pay"),
        (["test_root.TestA.test_a[x.y]"], "@root"),
        (["tests/pay/test_card.py"], "@pay"),
        (["tests.test_routes::test_a"], "@api"),
        (["anything", "/home/ci/shop/services/api/tests/test_routes.py"], "@api"),
        (["anything", ".\\tests\\pay\\card.py"], "@pay"),
        (["com.acme.cart.CartTest$Empty::adds"], "@cart"),
        (["com.acme.billing.tax.TaxTest::adds"], "@billing"),
        (["com.acme.ui.MenuTest::opens"], "@android"),
        (["a.spec.ts › cart › opens a/b.c"], "@web"),
        (["example.org/acme/shop/internal/queue::TestPush"], "@queue"),
        (["//internal/queue:queue_test"], "@queue"),
        (["renders tests/pay/ well"], None),
    ],
)
def test_a_tests_file_is_found_from_what_its_report_gives(owners, test, owner):
    assert owners.of(*test) == ((owner,) if owner else ())


def test_a_rule_for_every_file_covers_a_test_whose_file_is_unknown(tmp_path):
    (tmp_path / "CODEOWNERS").write_text("* @all\n*.py @python\n")
    assert Owners(str(tmp_path / "CODEOWNERS"), publish_rows(tmp_path, date(2026, 3, 1), {})).of("a b") == ("@all",)
