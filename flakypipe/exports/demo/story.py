"""Describe the simulated project: a web shop's tests, and what goes wrong with them over a month."""

from dataclasses import dataclass

DAYS = 30
COMMITS_PER_DAY = 8

SUITES = {
    "cart": "add_item remove_item merge_carts apply_coupon empty_cart quantity_limit saved_for_later totals",
    "checkout": "guest_checkout address_form shipping_options order_summary place_order confirmation_mail",
    "payments": "card_accepted card_declined refund partial_refund webhook_retry currency_rounding",
    "search": "exact_match typo_tolerance facets pagination empty_query reindex synonyms",
    "accounts": "sign_up log_in log_out reset_password session_expiry two_factor delete_account",
    "inventory": "reserve_stock release_stock concurrent_orders low_stock_alert bulk_import backorder",
    "pricing": "list_price discount tax_by_region bundle_price price_history rounding",
    "browser": "home_page product_page mini_cart image_zoom mobile_menu",
    "shipping": "rate_lookup label_print tracking_update customs_form pickup_point",
    "reviews": "post_review moderate average_rating sort_by_date report_abuse",
}
SLOW_SUITES = ("browser", "checkout")


@dataclass(frozen=True)
class Flake:
    """A flake makes one test fail at random. If `test` is None, the whole suite fails together."""

    suite: str
    test: str | None
    rate: float
    message: str
    from_day: int = 0
    until_day: int = DAYS


@dataclass(frozen=True)
class Breakage:
    day: int
    path: str
    suite: str
    tests: int
    commits_to_fix: int
    message: str


FLAKES = (
    Flake("payments", "webhook_retry", 0.12, "ConnectionResetError: connection to 127.0.0.1:{n} reset by peer"),
    Flake("inventory", "concurrent_orders", 0.07, "RuntimeError: deadlock detected in thread {n}"),
    Flake("accounts", "session_expiry", 0.2, "TimeoutError: still waiting after {n} ms", from_day=23),
    Flake("search", "reindex", 0.2, "TimeoutError: index not ready after {n} ms", until_day=10),
    Flake("browser", None, 0.04, "WebDriverException: session {n} is gone"),
)

BREAKAGES = (
    Breakage(3, "shop/pricing/tax.py", "pricing", 4, 9, "AssertionError: expected 21.40, got 21.39"),
    Breakage(9, "shop/cart/coupons.py", "cart", 1, 12, "KeyError: 'expires_at'"),
    Breakage(14, "shop/shipping/carriers.yaml", "shipping", 3, 7, "ValueError: unknown carrier code"),
    Breakage(19, "shop/payments/gateway.py", "payments", 6, 10, "TypeError: charge() got an unexpected argument"),
    Breakage(24, "shop/search/schema.sql", "search", 2, 8, "OperationalError: no such column: rank"),
    Breakage(28, "shop/checkout/address.py", "checkout", 3, 99, "AssertionError: postcode was dropped"),
)

OUTAGE_DAY = 12
OUTAGE_MESSAGE = "OSError: no space left on device"
# For three runs of this day, the tests that need a container cannot get one.
LASTING_OUTAGE_DAY, LASTING_OUTAGE_RUNS = 17, 3
LASTING_OUTAGE_SUITES = ("checkout", "inventory", "search")
LASTING_OUTAGE_MESSAGE = "DockerException: cannot connect to the Docker daemon"
# A library's new release breaks tests. The day's last commit passes, then fails both of that night's scheduled runs.
OUTSIDE_BREAK = Breakage(
    6, "requirements.txt", "reviews", 3, 6, "AttributeError: module 'markup' has no attribute 'clean'"
)
# From this day on, the shop's CI leaves JUnit reports instead of a table of results.
JUNIT_FROM_DAY = 22
