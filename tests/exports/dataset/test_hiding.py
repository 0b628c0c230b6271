import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakypipe.config import Settings
from flakypipe.core.privacy import is_bot
from flakypipe.exports.dataset.hiding import band, form_groups, hide_authors, linkage_of
from flakypipe.tables.dataset import SPLITS, TASKS, TRAIT_NAMES

BOT = "b" * 64


def hide(authors, extensions=None, **choices):
    """Each split gets these commits. A capital stands for a bot."""
    commits = pd.DataFrame({"author": list(authors) * 3}, dtype=object)
    commits = commits.assign(
        commit=commits.index.astype(str),
        split=[split for split in SPLITS for _ in authors],
        is_by_bot=commits["author"].map(lambda author: bool(author) and author.isupper()),
        failures=1,
        month="2026-03",
        files=3,
        extension_set=[frozenset(each.split()) for each in (extensions or ["py"] * len(authors)) * 3],
    )
    return hide_authors(commits, Settings(**choices))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ("aaabbcdefgh", "st", [1, 1, 2, None], "xxy"))), min_size=30, max_size=120
    ),
    st.integers(2, 5),
)
def test_no_person_has_more_than_their_share_of_any_group(rows, k):
    commits = pd.DataFrame(rows, columns=["person", "split", "size", "kind"])
    shown = form_groups(commits, ["size", "kind"], k)
    kept = commits.loc[shown.index]
    told = kept.assign(size=kept["size"].where(shown["size"]), kind=kept["kind"].where(shown["kind"]))
    for _, group in told.groupby(["split", "size", "kind"], dropna=False):
        assert group["person"].value_counts().max() * k <= len(group)
    for split, written in commits.groupby("split")["person"]:
        counts = written.value_counts().to_numpy()
        sizes = (counts.clip(max=cap).sum() for cap in range(len(written) + 1))
        assert (kept["split"] == split).sum() == max(size for cap, size in enumerate(sizes) if cap * k <= size)


def test_a_busy_author_loses_commits_and_the_others_none():
    hidden = hide("a" + "abcde" * 2)
    assert hidden.commits["author"].value_counts().to_dict() == dict.fromkeys("abcde", 6)
    assert hidden.notices[0].startswith("Left out 3 commits of 33")
    assert linkage_of(hidden.commits).with_export == 0.2


def test_a_bot_needs_no_hiding():
    for hidden in (hide("B" * 20 + "acdef"), hide([BOT] * 20 + [*"acdef"], dataset_bots=[BOT])):
        assert (len(hidden.commits), hidden.has_groups) == (75, True)


def test_a_bot_hides_nobody_and_is_in_no_group_of_its_own():
    assert not hide("B" * 20 + "a" * 5).has_groups
    commits = hide("B" * 20 + "abcde", ["lock"] * 20 + ["py"] * 5).commits
    assert commits.loc[commits["is_by_bot"] & commits["person"].isna(), "extensions"].isna().all()


@pytest.mark.parametrize(
    ("author", "expected"),
    [
        ("49699333+dependabot[bot]@users.noreply.github.com", True),
        ("Renovate Bot <bot@renovateapp.com>", True),
        ("release-bot@example.org", True),
        ("action@github.com", True),
        ("talbot@example.org", False),
        ("a.bot@example.org", False),
        ("ann@bot.example.org", False),
    ],
)
def test_bots_are_known_by_their_addresses(author, expected):
    assert is_bot(author) == expected


def test_an_extension_is_rare_until_five_authors_have_used_it():
    hidden = hide("abcde" * 4, [f"py own{n % 5}" for n in range(20)]).commits.sort_index()
    assert set(hidden["extensions"].dropna()) == {"(rare),py"}
    assert hidden["extensions"][:4].isna().all()


@pytest.mark.parametrize(
    ("authors", "choices", "cause"),
    [
        ([None] * 12, {}, "No author is known"),
        ("abc" * 4, {}, "Hiding each author among 5 would cost 100%"),
        ("aaabcdeabcde", {}, "Hiding each author among 5 would cost 17%"),
        ("abcdef" * 2, {"dataset_commit_traits": False}, "The setting dataset_commit_traits is off"),
    ],
)
def test_where_hiding_costs_too_much_every_commit_stays_and_nothing_is_told_of_any(authors, choices, cause):
    hidden = hide(authors, **choices)
    assert hidden.commits[TRAIT_NAMES].to_numpy().tolist() == [[None] * 4] * 36
    assert hidden.notices[0].startswith(cause)


def test_bands():
    assert band(pd.Series([0, 1, 2, 3, 4, 1023, 0.3, None])).fillna(-1).tolist() == [0, 1, 2, 2, 4, 512, 0.25, -1]


def test_two_exports_share_no_pseudonym_but_tell_the_same_of_commits(sound, nights, export_of, rows_by_key):
    first, second = sound, export_of(nights.early)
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
