"""Define the suites that an export must pass. They read the finished tables, and do not trust how those were made."""

from collections.abc import Iterator

import great_expectations.expectations as gxe
import pandas as pd
import pyarrow as pa

from flakypipe.exports.dataset.export import Export
from flakypipe.pipeline.audit.structure import columns_check, key_digests, key_suite, structure_suite
from flakypipe.pipeline.audit.validation import Check, CheckSuite
from flakypipe.tables.dataset import EXPORT_PSEUDONYM_PATTERN, RARE, SPLITS, TASKS, TRAIT_NAMES, Field

_BANDS = [0, *(2.0**power for power in range(-40, 41))]


def export_suites(export: Export) -> Iterator[CheckSuite]:
    is_shareable = export.profile == "shareable"
    for task in TASKS:
        table, rows = task.table(export.profile), pa.concat_tables(export.tables[task.name].values())
        suite = structure_suite(table, rows)
        suite.checks.append(columns_check(table))
        if is_shareable and len(suite.rows):
            suite.checks.extend(check for field in task.fields(export.profile) for check in _form_checks(field))
        yield suite
        if table.key and len(rows) and set(table.key) <= set(rows.column_names):
            yield key_suite(table, key_digests(table, rows))

    commits = _commits_as_shown(export, TRAIT_NAMES if is_shareable else [])
    is_unique = gxe.ExpectColumnValuesToBeUnique(column="commit")
    yield CheckSuite("commits", commits, [Check("a commit has one split and one set of traits", is_unique)])
    yield _gaps_suite(export, commits)
    if is_shareable and export.has_groups:
        yield _groups_suite(commits, export.min_authors)
        yield _extensions_suite(export, commits)
    elif is_shareable:
        checks = [Check(f"{name} is not shown", gxe.ExpectColumnValuesToBeNull(column=name)) for name in TRAIT_NAMES]
        yield CheckSuite("traits", commits, checks)


def _form_checks(field: Field) -> Iterator[Check]:
    def matches(name: str, pattern: str) -> Check:
        return Check(name, gxe.ExpectColumnValuesToMatchRegex(column=field.name, regex=rf"\A{pattern}\Z"))

    if field.shared_as == "pseudonym":
        yield matches(f"{field.name} is a pseudonym", EXPORT_PSEUDONYM_PATTERN)
    elif field.shared_as == "band":
        yield Check(f"{field.name} is a band", gxe.ExpectColumnValuesToBeInSet(column=field.name, value_set=_BANDS))
    elif field.name == "month":
        yield matches("time is no finer than the month", r"\d{4}-\d\d")


def _commits_as_shown(export: Export, traits: list[str]) -> pd.DataFrame:
    columns = ["commit", *traits]
    shown = [
        rows.group_by(columns).aggregate([]).to_pandas().astype(object).assign(split=split)
        for splits in export.tables.values()
        for split, rows in splits.items()
        if len(rows)
    ]
    commits: pd.DataFrame = pd.concat(shown).convert_dtypes().drop_duplicates(ignore_index=True)
    return commits.join(export.commits, "commit")


def _gaps_suite(export: Export, commits: pd.DataFrame) -> CheckSuite:
    spans = commits.groupby("split")["committed_at"].agg(["min", "max"]).reindex(SPLITS).dropna()
    rows = pd.DataFrame({"gap_s": (spans["min"] - spans["max"].shift()).dt.total_seconds()})
    is_apart = gxe.ExpectColumnValuesToBeBetween(column="gap_s", min_value=export.gap.total_seconds())
    return CheckSuite("splits", rows, [Check("each split begins a gap after the one before", is_apart)])


def _groups_suite(commits: pd.DataFrame, k: int) -> CheckSuite:
    commits = commits[~commits["is_by_bot"]]
    group = commits.groupby(["split", *TRAIT_NAMES], dropna=False).ngroup()
    by_same_person = commits.groupby([group, "person"], dropna=False)["commit"].transform("size")
    rows = commits[["person"]].assign(one_in=group.map(group.value_counts()) / by_same_person)
    is_hidden = gxe.ExpectColumnValuesToBeBetween(column="one_in", min_value=k)
    checks = [
        Check("every commit's author is known", gxe.ExpectColumnValuesToNotBeNull(column="person")),
        Check(f"no person wrote more than 1 in {k} of the commits that look alike", is_hidden),
    ]
    return CheckSuite("anonymity groups", rows, checks)


def _extensions_suite(export: Export, commits: pd.DataFrame) -> CheckSuite:
    shown = {each for listed in commits["extensions"].dropna() for each in listed.split(",")} - {RARE}
    rows = pd.DataFrame({"authors": export.extension_authors.reindex(sorted(shown), fill_value=0).to_numpy(int)})
    is_common = gxe.ExpectColumnValuesToBeBetween(column="authors", min_value=export.min_authors)
    return CheckSuite("extensions", rows, [Check("rare extensions are pooled", is_common)])
