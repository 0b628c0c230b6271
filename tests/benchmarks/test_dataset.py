"""The data set on public histories: how often an author can be told, and what the example learns."""

import io
import itertools
import shutil
import subprocess
import sys
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest

from flakypipe.config import Settings
from flakypipe.core.privacy import Anonymizer
from flakypipe.exports.dataset.export import build_export
from flakypipe.exports.dataset.publishing import audit_export, export_dataset
from flakypipe.tables.dataset import SPLITS, TRAIT_NAMES
from flakypipe.warehouse import Warehouse
from tests.support.environment import PROJECT, shared
from tests.support.pipeline import KEY, run_pipeline
from tests.support.targets import at_least, at_most

HISTORIES = ["dask-distributed", "gap-packages"]
RUST = "rust-toolstate-every-5"


@pytest.fixture(scope="module")
def warehouse_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("histories")

    def made(history):
        if not (root / history).exists():
            run_pipeline(shared(f"histories/{history}/source"), root / history)
        return str(root / history)

    return made


def repository(history):
    """What `git log` tells anyone."""
    source = shared(f"histories/{history}/source")
    commits = pd.read_csv(source / "commits.csv.gz", parse_dates=["timestamp"]).sort_values(["timestamp", "commit"])
    paths = pd.read_csv(source / "changes.csv.gz", keep_default_na=False).groupby("commit")["path"].agg(set)
    kinds = paths.map(lambda each: {PurePosixPath(path).suffix[1:].lower() or "(none)" for path in each})
    commits = commits.assign(size=commits["commit"].map(paths.map(len)), kinds=commits["commit"].map(kinds))
    users, pooled = {}, []
    for author, each in zip(commits["author"], commits["kinds"], strict=True):
        known = each if isinstance(each, set) else ()
        for kind in known:
            users.setdefault(kind, set()).add(author)
        pooled.append(",".join(sorted({kind if len(users[kind]) >= 5 else "(rare)" for kind in known})))
    return commits.assign(
        author=commits["author"].map(Anonymizer(KEY).pseudonym),
        kinds=commits["kinds"].map(sorted, na_action="ignore").astype(str),
        day=commits["timestamp"].dt.strftime("%F"),
        month=commits["timestamp"].dt.strftime("%Y-%m"),
        files=2 ** np.floor(np.log2(commits["size"])),
        extensions=pooled,
        is_regular=commits.groupby("author").cumcount() >= 10,
        nothing=0,
    )


def best_guesses(commits, columns):
    """For each commit, the share of its look-alikes that their busiest author wrote."""
    alike = commits.groupby(columns, dropna=False).ngroup()
    return commits.groupby(alike)["author"].transform(lambda authors: authors.value_counts(normalize=True).max())


def report(name, confidence):
    over = (confidence > 0.2 + 1e-9).mean()
    print(f"{name}: {len(confidence):,} commits, best guess right {confidence.mean():.1%}, above 1 in 5 {over:.1%}")


@pytest.mark.parametrize("history", HISTORIES)
def test_linkage_of_plainer_exports(history):
    commits = repository(history)
    print(f"\n{history}")
    report("day, size and extensions", by_day := best_guesses(commits, ["day", "size", "kinds"]))
    report("month, size band, pooled extensions", best_guesses(commits, ["month", "files", "extensions"]))
    report("no field at all", by_nothing := best_guesses(commits, ["nothing"]))
    counts = pd.crosstab(commits["author"], commits["month"])
    is_unique = ~counts.duplicated(keep=False)
    print(f"a pseudonym each: monthly counts name the author of {commits['author'].map(is_unique).mean():.1%}")
    assert by_day.mean() > by_nothing.mean()


@pytest.mark.parametrize("history", HISTORIES)
def test_linkage_of_the_shareable_export(history, warehouse_of):
    commits = repository(history)
    export = build_export(Warehouse(warehouse_of(history)).published(), Settings())
    audit_export(export)
    told = pd.concat(rows.to_pandas().assign(split=name) for name, rows in export.tables["commit_breaks"].items())
    told = told.join(export.commits, "commit").rename(columns={"person": "author"}).reset_index(drop=True)

    # The attacker is given the exact span of each split, and what each pool stands for.
    is_regular = told["committed_at"].map(commits.groupby("timestamp")["is_regular"].first())
    told["is_regular"] = told["author_pool"].map(is_regular.groupby(told["author_pool"]).median() > 0.5)
    spans = told.groupby("split")["committed_at"].agg(["min", "max"])

    def guess(row):
        alike = commits[commits["timestamp"].between(*spans.loc[row["split"]])]
        for name, value in row[["files", "extensions", "is_regular", "month"]].dropna().items():
            alike = alike[alike[name] == value]
        return alike["author"].mode().min()

    is_right = told.apply(guess, axis=1) == told["author"]
    busiest = told["author"].value_counts(normalize=True).max()
    print(f"\n{history}: {len(told):,} commits. {' '.join(export.notices)}")
    print(f"shown: {told[TRAIT_NAMES].notna().mean().round(2).to_dict()}")
    print(f"linking to the repository names {is_right.mean():.1%} of the authors; the busiest wrote {busiest:.1%}")
    report("knowing who is in each anonymity group", confidence := best_guesses(told, ["split", *TRAIT_NAMES]))
    # A bot wrote most of GAP's commits. Its export shows no trait, and a guess of the bot is still mostly right.
    so_far = {"gap-packages": 0.85}.get(history)
    at_most("the best guess in the worst group", confidence.max(), 0.2 + 1e-9, so_far)
    at_most("the share of authors named by linking", is_right.mean(), 0.2, so_far)


@pytest.mark.parametrize("team", [None, 3])
def test_a_small_team_keeps_its_failures_and_trains_the_example(tmp_path, team):
    source = shutil.copytree(
        shared("histories/gap-packages/source"), tmp_path / "source", copy_function=shutil.copyfile
    )
    if team:
        commits = pd.read_csv(source / "commits.csv.gz")
        commits["author"] = [
            f"dev{each}@example.org" for each in np.random.default_rng(1).integers(team, size=len(commits))
        ]
        commits.to_csv(source / "commits.csv.gz", index=False)
    run_pipeline(source, tmp_path / "warehouse")
    version = export_dataset(Settings(warehouse=str(tmp_path / "warehouse")))
    kept = {split: len(pd.read_parquet(f"{version}/failures/{split}.parquet")) for split in SPLITS}
    results = pd.read_csv(source / "results.csv.gz", keep_default_na=False, parse_dates=["timestamp"])
    first = results.pivot_table("timestamp", ["test_id", "variant", "commit"], "outcome", "min")
    # The task has no row for a failure that follows a pass on its commit.
    failures = (first["FAILED"].notna() & ~(first["PASSED"] < first["FAILED"])).sum()
    print(f"\nteam {team}: {kept} of {failures:,} failures\n{example('train_failures', version)}")
    assert min(kept.values()) > 0
    assert sum(kept.values()) >= 0.9 * failures


def example(name, *versions):
    return subprocess.check_output([sys.executable, PROJECT / f"docs/examples/{name}.py", *versions], text=True)


def test_baselines_within_and_across_projects(warehouse_of):
    versions = {history: export_dataset(Settings(warehouse=warehouse_of(history))) for history in [*HISTORIES, RUST]}
    for scored, trained in [*itertools.product(HISTORIES, repeat=2), (RUST, RUST)]:
        printed = example("baselines", versions[scored], versions[trained])
        print(f"\nscored on {scored}, trained on {trained}\n{printed}")
        assert pd.read_csv(io.StringIO(printed)).set_index(["task", "guess"])["roc_auc"]["failures", "model"] > 0.5


def test_the_example_beats_the_rules_that_have_no_hindsight(warehouse_of):
    """Its features were chosen on the validation splits."""
    wins = 0
    for history in [*HISTORIES, RUST]:
        printed = example("train_failures", export_dataset(Settings(warehouse=warehouse_of(history))))
        print(f"\n{history}\n{printed}")
        scores = pd.read_csv(io.StringIO(printed)).set_index(["rows", "guess"]).loc["all failures", ["accuracy", "f1"]]
        wins += (scores.loc["model"] > scores.drop("model").max()).all()
    at_least("the number of histories on which it wins", wins, 2)
