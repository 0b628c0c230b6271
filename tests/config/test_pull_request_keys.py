import pytest

from flakypipe.config.key_pattern import match_key


@pytest.mark.parametrize(
    ("pattern", "key", "branch"),
    [
        ("**/{commit}/artifacts/**", "pr-logs/pull/org_app/5/unit/abc1234/artifacts/r.xml", "pull/5"),
        ("**/{commit}/artifacts/**", "pr-logs/pull/5/unit/abc1234/artifacts/r.xml", "pull/5"),
        ("**/{commit}/artifacts/**", "pr-logs/pull/batch/unit/abc1234/artifacts/r.xml", "pull/batch"),
        ("**/{commit}/artifacts/**", "logs/unit/abc1234/artifacts/r.xml", None),
        ("*/{branch}/{commit}/**", "PR-5/main/abc1234/r.xml", "pull/5/main"),
        ("{branch}/{commit}/**", "pull/5/merge/abc1234/r.xml", "pull/5/merge"),
        ("{branch}/{commit}/**", "main/abc1234/expr-5/r.xml", "main"),
    ],
)
def test_a_report_in_a_pull_requests_folder_is_not_history(pattern, key, branch):
    assert match_key(pattern, key).get("branch") == branch
