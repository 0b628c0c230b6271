"""What the tables may call a pytest item."""

import pytest

from flakypipe.model.identity import pytest_test_id


def names_of(node_id: str, config: pytest.Config) -> tuple[str, str]:
    """The id from a JUnit report, and the node id, which a table of results may hold as it is."""
    prefix, test_id = getattr(config.option, "junitprefix", None), pytest_test_id(node_id)
    return f"{prefix}.{test_id}" if prefix else test_id, node_id
