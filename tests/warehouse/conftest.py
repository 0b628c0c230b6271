import pytest

from flakypipe.warehouse import delta


@pytest.fixture
def anywhere(anywhere, monkeypatch):
    """On S3, where even an absent table costs requests, the mirror knows only the tables that these tests write."""
    if anywhere.startswith("s3://"):
        monkeypatch.setattr(delta, "PUBLISHED", {key: delta.PUBLISHED[key] for key in ("suspects", "rejected_inputs")})
    return anywhere
