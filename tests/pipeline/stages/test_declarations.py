from datetime import date

import pytest

from flakypipe.config import Settings
from flakypipe.pipeline.context import Context
from flakypipe.pipeline.night import STAGES
from flakypipe.pipeline.stages import Stage
from flakypipe.tables.catalog import PUBLISHED
from flakypipe.tables.published import EDGES, OUTCOMES
from flakypipe.warehouse import Warehouse
from tests.support.pipeline import publish_rows


def test_each_table_has_one_writer_which_comes_before_its_readers():
    written = set()
    for stage in STAGES.values():
        assert written.issuperset(stage.reads), stage.name
        assert written.isdisjoint(stage.writes), stage.name
        written.update(stage.writes)
    assert written.issuperset(PUBLISHED.values())


def test_the_stages_that_run_side_by_side_need_nothing_of_each_other():
    assert set(STAGES["attribute"].writes).isdisjoint(STAGES["schedule"].reads)


@pytest.mark.parametrize(
    ("work", "refusal"),
    [
        (lambda context: context.draft.read(OUTCOMES), "reads outcomes"),
        (lambda context: context.draft.set_files(EDGES, []), "writes edges"),
    ],
)
def test_a_table_that_a_stage_did_not_declare_is_refused(tmp_path, work, refusal):
    context = Context(Settings(), Warehouse(str(tmp_path)), publish_rows(tmp_path, date(2026, 3, 1), {}))
    with pytest.raises(LookupError, match=refusal):
        Stage("test", work, reads=[EDGES]).run(context)
