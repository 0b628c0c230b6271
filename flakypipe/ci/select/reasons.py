"""Why each pick was made, in plain words."""

import numpy as np

from flakypipe.core.arrow import Ints
from flakypipe.ranking.features import Outlook
from flakypipe.ranking.picking import Duty, Ranking
from flakypipe.ranking.reach import Link, Reached
from flakypipe.ranking.regression import Weights

NEVER_SEEN = "new: never seen"
IDLE = "has no verdict yet: only skipped or not started"

_OF_DUTY = {
    Duty.FAILING: "failed at its last run",
    Duty.UNFINISHED: "did not build or finish at its last run",
    Duty.EDITED: "its file is edited",
    Duty.NEW: "new: no recent verdict on the main line",
    Duty.OVERDUE: "overdue: skipped for as long as is allowed",
}
_OF_LINK = {
    Link.OUTDATED: "code that it runs has changed since its dependencies were recorded",
    Link.UNKNOWN_FILE: "may use a changed file that no record of dependencies knows",
    Link.UNRECORDED: "has no recent record of dependencies",
    Link.IMPORT: "imports the changed file ",
    Link.FILE: "uses the changed file ",
    Link.FUNCTION: "runs a changed function of ",
}
_NEAR = "near the changed file "
_OF_FEATURES = {
    _NEAR: ("name_nearness", "folder_nearness"),
    "failed after changes to the same files or folders": ("broken_by_file", "broken_by_folder"),
    "tests beside it failed after changes to the same folders": ("neighbours_broken_by_folder",),
    "has broken before": ("breaks",),
    "has failed before": ("flakes", "recent_failures"),
    "tests beside it have failed": ("neighbours_breaks", "neighbours_recent_failures"),
    "the code near it changes often": ("nearby_churn",),
}
_IN_TURN = "its turn: skipped for days"
_FITS = "no particular risk, and fits in the budget"
# In log odds. Less than this is not why a test was picked.
_WORTH_TELLING = 0.3


def reasons(
    outlook: Outlook, weights: Weights, tests: Ints, ranking: Ranking, picked: Ints, reached: Reached | None
) -> list[str]:
    """The duty if there is one, else its link to the change, else what adds most to the test's chance of failing."""
    added = [
        np.sum([weights.get(name, 0) * ranking.features[name][picked] for name in names], axis=0)
        for names in _OF_FEATURES.values()
    ]
    is_due = ranking.is_due[picked]
    strongest = np.argmax([*added, _WORTH_TELLING * is_due, _WORTH_TELLING * ~is_due], axis=0)
    texts = np.array([*_OF_FEATURES, _IN_TURN, _FITS], object)[strongest]
    near = np.flatnonzero(texts == _NEAR)
    texts[near] += np.array(outlook.change.paths, object)[outlook.near.nearest[outlook.place_of[tests[picked[near]]]]]
    for link, text in _OF_LINK.items():
        if reached and len(rows := np.flatnonzero(reached.link[picked] == link)):
            texts[rows] = text + np.array(reached.paths, object)[reached.path[picked[rows]]] * (link >= Link.IMPORT)
    for duty, text in _OF_DUTY.items():
        texts[ranking.duty[picked] == duty] = text
    return list(texts)
