import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakypipe.config import Settings
from flakypipe.exports.dataset.hiding import band, form_crowds, hide_authors
from flakypipe.tables.dataset import TASKS, TRAIT_NAMES

BOT = "b" * 64


def hide(authors, extensions=None, **choices):
    commits = pd.DataFrame({"author": list(authors)}, dtype=object)
    commits = commits.assign(
        commit=commits.index.astype(str),
        split="train",
        month="2026-03",
        files=3,
        extension_set=[frozenset(each.split()) for each in extensions or ["py"] * len(commits)],
    )
    return hide_authors(commits, Settings(**choices))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ("aaabbcdefgh", "st", [1, 1, 2, None], "xxy"))), min_size=30, max_size=120
    ),
    st.integers(2, 5),
)
def test_no_person_has_more_than_their_share_of_any_crowd(rows, k):
    commits = pd.DataFrame(rows, columns=["person", "split", "size", "kind"])
    shown = form_crowds(commits, ["size", "kind"], k)
    kept = commits.loc[shown.index]
    told = kept.assign(size=kept["size"].where(shown["size"]), kind=kept["kind"].where(shown["kind"]))
    for _, crowd in told.groupby(["split", "size", "kind"], dropna=False):
        assert crowd["person"].value_counts().max() * k <= len(crowd)
    for split, written in commits.groupby("split")["person"]:
        sizes = (written.value_counts().clip(upper=cap).sum() for cap in range(len(written) + 1))
        assert (kept["split"] == split).sum() == max(size for cap, size in enumerate(sizes) if cap * k <= size)


def test_a_busy_author_loses_commits_and_the_others_none():
    hidden = hide("a" * 20 + "bcde" * 2)
    assert hidden.commits["author"].value_counts().to_dict() == dict.fromkeys("abcde", 2)
    assert hidden.notices[0].startswith("Left out 18 commits of 28")


def test_a_bot_needs_no_hiding():
    assert len(hide([BOT] * 20 + ["a"] * 5, dataset_bots=[BOT]).commits) == 25


def test_an_extension_is_rare_until_five_authors_have_used_it():
    hidden = hide("abcde" * 4, [f"py own{n % 5}" for n in range(20)]).commits.sort_index()
    assert set(hidden["extensions"].dropna()) == {"(rare),py"}
    assert hidden["extensions"][:4].isna().all()


@pytest.mark.parametrize(
    ("authors", "choices", "cause"),
    [
        ([None] * 12, {}, "No author is known"),
        ("abc" * 4, {}, "No split has 5 known authors"),
        ("abcdef" * 2, {"dataset_commit_traits": False}, "The setting dataset_commit_traits is off"),
    ],
)
def test_with_no_crowd_nothing_is_told_of_any_commit(authors, choices, cause):
    hidden = hide(authors, **choices)
    assert hidden.commits[TRAIT_NAMES].to_numpy().tolist() == [[None] * 4] * 12
    assert hidden.notices[0].startswith(cause)


def test_bands():
    assert band(pd.Series([0, 1, 2, 3, 4, 1023, 0.3, None])).fillna(-1).tolist() == [0, 1, 2, 2, 4, 512, 0.25, -1]


def test_two_exports_share_no_pseudonym_but_tell_the_same_of_commits(nights, export_of, rows_by_key):
    first, second = export_of(nights.early), export_of(nights.early)
    for task in TASKS:
        for name in (field.name for field in task.fields("shareable") if field.shared_as == "pseudonym"):
            one, other = ({row[name] for row in rows_by_key(each, task.name).values()} for each in (first, second))
            assert one - {None}
            assert one & other <= {None}

    def told(export):
        rows = rows_by_key(export, "commit_breaks").items()
        return {
            export.commits["committed_at"][id_]: (row["files"], row["extensions"], row["month"]) for id_, row in rows
        }

    assert told(first) == told(second)


def test_the_internal_profile_has_no_author_field(nights, export_of):
    export = export_of(nights.early, "internal")
    assert not [name for task in export.tables.values() for name in task["train"].column_names if "author" in name]
