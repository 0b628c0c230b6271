import hmac
import json
from collections import Counter, defaultdict

import pytest

from flakypipe.tables import judged, published
from tests.support.naive import NaiveModel
from tests.support.pipeline import KEY, rows_of, run_pipeline
from tests.support.random_history import AS_OF, random_history, write_source

TEST = ("test_id", "variant")


@pytest.fixture(scope="module", params=[1, 2, 3])
def run(request, tmp_path_factory):
    folder, history = tmp_path_factory.mktemp("random"), random_history(request.param, group_count=16)
    write_source(folder / "source", history)
    context = run_pipeline(folder / "source", folder / "warehouse", str(AS_OF), until="attribute", judge="rule")
    return context.draft, NaiveModel(history.results, history.commits, history.changes, AS_OF)


def test_outcomes(run):
    tables, model = run
    assert rows_of(tables, published.OUTCOMES, "day", "outcome", "results") == model.outcomes()


def test_edges(run):
    tables, model = run
    assert rows_of(tables, published.EDGES, *TEST, "commit", "previous_commit", "edge") == model.edges() != set()


def test_monthly_transitions(run):
    tables, model = run
    assert rows_of(tables, published.MONTHLY_TRANSITIONS) == model.monthly_transitions()


def test_clusters(run):
    tables, model = run
    sizes = {
        tuple((step["commit"], step["edge"]) for step in json.loads(pattern)): size
        for pattern, size in rows_of(tables, published.PATTERN_CLUSTERS, "pattern", "size")
    }
    assert sizes == model.clusters()


def test_labels(run):
    tables, model = run
    assert rows_of(tables, judged.TESTS, *TEST, "transitions", "cluster_size", "rule_label") == model.tests()
    assert len({row[-1] for row in model.tests()}) >= 3


def test_failures(run):
    tables, model = run
    columns = (*TEST, "last_passed_commit", "first_failed_commit", "fixed_commit", "length")
    assert rows_of(tables, judged.FAILURES, *columns, "rule_cause") == model.failures
    assert rows_of(tables, judged.FAILURES, *columns, "cause") == model.failures
    assert {row[-1] for row in model.failures} == {"breakage", "flake"}


def test_blame_is_even_over_the_suspects(run):
    tables, model = run
    blame = defaultdict(dict)
    for breakage, commit, share in rows_of(tables, judged.SUSPECTS):
        blame[breakage][commit] = share
    assert Counter(map(frozenset, blame.values())) == Counter(map(frozenset, model.breakages()))
    assert all(share == pytest.approx(1 / len(each)) for each in blame.values() for share in each.values())


def test_attribution(run):
    tables, model = run

    def pseudonym(author):
        return hmac.new(KEY.encode(), author.strip().lower().encode(), "sha256").hexdigest()

    for table, trait, expected in [
        (judged.EXTENSION_ATTRIBUTION, "extension", model.extension_attribution()),
        (judged.AUTHOR_ATTRIBUTION, "author", model.author_attribution(pseudonym)),
    ]:
        found = {row[:2]: row[2:] for row in rows_of(tables, table, "month", trait, "commits", "blame", "rate")}
        assert found == {key: pytest.approx(figures) for key, figures in expected.items()}
        assert any(blame for _, blame, _ in expected.values())
