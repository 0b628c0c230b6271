"""Train a model that tells real failures from flakes, and compare it with simple rules on the test split.

python train_failures.py "$(flakypipe dataset --warehouse WAREHOUSE --out data)"
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

FEATURES = [
    *("recent_failures", "recent_failure_share", "recent_flakes", "recent_transitions", "recent_variant_failures"),
    *("failed_in_a_row", "passes_since_failure", "tests_failing", "tests_newly_failing", "variants_failing"),
    *("flakes_with_message", "variants_passing", "tells_of_code", "is_new_message"),
]


def read(split: str) -> pd.DataFrame:
    rows = pd.read_parquet(f"{sys.argv[1]}/failures/{split}.parquet")
    return rows.assign(tells_of_code=rows["symptom"] == "code", is_new_message=rows["is_new_message"].eq(True))


train, test = read("train"), read("test")
if train["label"].nunique() < 2:
    sys.exit("Every failure in the train split has the same label, so there is nothing to learn yet.")

# A few mass failures make most of the rows, and trees learn them by heart. A null means no recent failure.
model = make_pipeline(
    FunctionTransformer(lambda rows: np.log1p(rows.astype(float).fillna(256))),
    StandardScaler(),
    LogisticRegression(),
)
model.fit(train[FEATURES], train["label"])

guesses = {
    "majority": pd.Series(train["label"].mode()[0], test.index),
    "it failed last time too": test["failed_in_a_row"] > 0,
    "it has not flaked lately": test["recent_flakes"] == 0,
    "it has seldom flipped lately": test["recent_transitions"] < 4,
    "model": pd.Series(model.predict(test[FEATURES]), test.index),
}
subsets = {
    "all failures": test.index,
    "first of a streak": test.index[test["failed_in_a_row"] == 0],
}
print("rows,count,guess,accuracy,f1")
for subset, rows in subsets.items():
    for name, guess in guesses.items():
        truth = test.loc[rows, "label"]
        accuracy, f1 = accuracy_score(truth, guess[rows]), f1_score(truth, guess[rows], zero_division=0)
        print(f"{subset},{len(rows)},{name},{accuracy:.3f},{f1:.3f}")
