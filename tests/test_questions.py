"""The SQL in the docs, run as written on the demo."""

import re
import statistics

import pytest

from flakypipe.history.breakages import Breakages, running_tests
from flakypipe.history.timeline import Timeline
from flakypipe.tables.flakes import QUARANTINE
from flakypipe.tables.judged import TESTS
from tests.support.environment import PROJECT

PAGE = (PROJECT / "docs/alerts.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def answers(demo):
    names = {"warehouse": demo.warehouse}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    queries = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    return [names["database"].sql(query).to_arrow_table().to_pylist() for query in queries]


def test_the_five_answers_agree_with_the_rest_of_the_product(demo, answers):
    broken, costly, messages, [lasting], held = answers
    breakages = Breakages(Timeline.of(demo.snapshot), running_tests(demo.snapshot))
    breakages.describe(every := [each for each in breakages.all() if not each.is_from_outside])

    assert {(row["culprit"], row["title"] or "", row["tests"]) for row in broken if row["culprit"]} == {
        (each.suspects[0].commit, each.suspects[0].title, each.size[0]) for each in every if each.state == "open"
    }
    assert broken[0]["tests"] > 1
    assert costly[0]["red_runs"] == max(demo.snapshot.read(TESTS)["red_runs"].to_pylist()) > 0
    assert "postcode" in messages[0]["message"]
    hours = [(each.fixed_at - each.began_at).total_seconds() / 3600 for each in every if each.fixed_at]
    assert lasting == {"fixed": len(hours), "median_hours": pytest.approx(statistics.median(hours))}
    assert held[0]["since"] == min(demo.snapshot.read(QUARANTINE)["since"].to_pylist())
