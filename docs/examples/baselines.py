"""Score a model for each task beside the best single feature. Every figure is from the test split.

python baselines.py VERSION                      train and score on one export
python baselines.py VERSION OTHER [OTHER ...]    train on the other exports, concatenated
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

COMMIT = ["files", "project_failures"]
PAST = [
    *("recent_failures", "recent_failure_share", "recent_flakes", "recent_transitions", "recent_variant_failures"),
    *("failed_in_a_row", "passes_since_failure"),
]
FAILURE = [
    *("tests_failing", "tests_newly_failing", "variants_failing", "variants_passing", "flakes_with_message"),
    *("is_new_message", "tells_of_code", "tells_of_machine"),
]
FEATURES = {"failures": PAST + FAILURE, "commit_breaks": COMMIT, "test_breaks": COMMIT + PAST}


def read(versions: list[str], task: str, split: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Features, labels and weights. A null in `passes_since_failure` means no recent failure."""
    rows = pd.concat([pd.read_parquet(f"{version}/{task}/{split}.parquet") for version in versions], ignore_index=True)
    rows = rows.assign(tells_of_code=rows.get("symptom") == "code", tells_of_machine=rows.get("symptom") == "machine")
    features = rows[FEATURES[task]].astype(float).fillna({"passes_since_failure": 256}).fillna(0)
    return np.log1p(features), rows["label"], rows.get("weight", pd.Series(1, rows.index))


print("task,rows,positives,guess,roc_auc,average_precision")
for task in FEATURES:
    train, labels, weights = read(sys.argv[2:] or sys.argv[1:], task, "train")
    test, truth, test_weights = read(sys.argv[1:2], task, "test")
    if labels.nunique() < 2 or truth.nunique() < 2:
        print(f"{task}: a split has only one label, so nothing can be scored.", file=sys.stderr)
        continue
    scaler = StandardScaler().fit(train)
    model = LogisticRegression(class_weight="balanced", C=0.1).fit(scaler.transform(train), labels)
    leads = train.apply(lambda values, y=labels, w=weights: roc_auc_score(y, values, sample_weight=w) - 0.5)
    best = leads.abs().idxmax()
    guesses = {
        "chance": np.zeros(len(test)),
        f"only {best}": np.sign(leads[best]) * test[best],
        "model": model.decision_function(scaler.transform(test)),
    }
    for name, guess in guesses.items():
        area, precision = (
            score(truth, guess, sample_weight=test_weights) for score in (roc_auc_score, average_precision_score)
        )
        print(f"{task},{len(test)},{truth.sum()},{name},{area:.3f},{precision:.4f}")
