"""Blame the real failures of all parts together, so that a breakage which crosses packages is one breakage."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flakypipe.core.packages import Part
from flakypipe.history.names import Names
from flakypipe.pipeline.judge.batches import Batch
from flakypipe.pipeline.judge.changes import Changes
from flakypipe.pipeline.judge.culprits import BreakRates, Culprits, find_culprits
from flakypipe.pipeline.judge.episodes import Bounds
from flakypipe.pipeline.judge.hierarchy import relate
from flakypipe.pipeline.judge.history import Scene
from flakypipe.pipeline.judge.judgement import RealFailures
from flakypipe.pipeline.judge.priors import PRIORS
from flakypipe.pipeline.judge.stored import scene_of
from flakypipe.pipeline.judge.verdicts import named_breakages
from flakypipe.pipeline.judge.windows import assign_windows
from flakypipe.tables.declaration import TEST
from flakypipe.tables.flakes import JUDGED_SUSPECTS, JUDGED_VERDICTS
from flakypipe.warehouse import Draft
from flakypipe.warehouse.release import DataFile


@dataclass(frozen=True)
class Findings:
    part: Part
    # Its rows of `judged_verdicts`, with the culprits that it would name alone.
    files: list[DataFile]
    real: RealFailures | None


def blame_together(draft: Draft, batch: Batch, parts: Sequence[Findings]) -> None:
    pieces, blamed = (batch.fingerprint,), None
    if found := [each.real for each in parts if each.real and len(each.real.rows)]:
        real = pd.concat(each.rows for each in found).sort_values([*TEST, "first"], ignore_index=True)
        scene = scene_of(draft, batch, real.drop_duplicates(list(TEST), ignore_index=True))
        culprits = _culprits(scene, real, [each.rates for each in found])
        is_judged = real["first"].between(batch.judged.start, batch.judged.stop - 1).to_numpy()
        ids, suspects = named_breakages(scene, batch.judged, culprits.culprit[is_judged], culprits.suspects)
        commits = scene.commits["commit"].to_numpy()[culprits.culprit[is_judged]]
        blamed = real.loc[is_judged, [*TEST, "first"]].assign(breakage_id=ids, culprit=commits)
        draft.add(JUDGED_SUSPECTS, suspects, pieces)
    for each in parts:
        rows = pa.Table.from_batches(draft.batches(JUDGED_VERDICTS, files=each.files), JUDGED_VERDICTS.schema)
        draft.of_part(each.part).add(JUDGED_VERDICTS, rows if blamed is None else _with_blame(rows, blamed), pieces)


def _culprits(scene: Scene, real: pd.DataFrame, rates: list[BreakRates]) -> Culprits:
    real = real.assign(test=Names(pa.table(real[list(TEST)])).of_rows)
    bounds = Bounds(**{field.name: real[field.name].to_numpy() for field in fields(Bounds)})
    hierarchy = relate(scene.tests, Changes(scene).of_code)
    per_commit, per_touch = (np.mean(each, axis=0) for each in zip(*rates, strict=True))
    window, everything = assign_windows(bounds, hierarchy, PRIORS.reach), np.ones(len(real), bool)
    mean = BreakRates(per_commit, per_touch)
    return find_culprits(scene, bounds, hierarchy, window, mean, everything, ~everything, PRIORS.blame)


def _with_blame(verdicts: pa.Table, blamed: pd.DataFrame) -> pa.Table:
    """Those that open a breakage get its id and its culprit anew."""
    opens = verdicts["breakage_id"].is_valid()
    keys = verdicts.filter(opens).select([*TEST, "position"]).to_pandas()
    found = keys.merge(
        blamed.astype(dict.fromkeys(TEST, object)), "left", left_on=list(keys), right_on=[*TEST, "first"]
    )
    for name in ("breakage_id", "culprit"):
        column = pc.replace_with_mask(
            verdicts[name].combine_chunks(), opens.combine_chunks(), pa.array(found[name], pa.string())
        )
        verdicts = verdicts.set_column(verdicts.column_names.index(name), name, column)
    return verdicts
