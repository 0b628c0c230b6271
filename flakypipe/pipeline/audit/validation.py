"""Run Great Expectations suites on pandas frames, offline."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

os.environ["GX_ANALYTICS_ENABLED"] = "false"  # Great Expectations reads this on import.

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.core.batch_definition import BatchDefinition
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import ColumnMapExpectation, Expectation

from flakypipe.pipeline.audit.results import CheckResult

_SUCCESS_ONLY = {"result_format": "BOOLEAN_ONLY"}
# Failing values could be the very text that a check is there to keep out, so results hold counts only.
_COUNTS_ONLY = {"result_format": "BASIC", "partial_unexpected_count": 0}


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    expectation: Expectation
    is_blocking: bool = True


@dataclass(frozen=True)
class CheckSuite:
    name: str
    rows: pd.DataFrame
    checks: list[Check]


def validate(suites: Iterable[CheckSuite]) -> list[CheckResult]:
    """Run the checks, and return a result for each. Columns with the same expectation are first checked as one.

    If that passes, so does each. An expectation takes about 10 ms however few its rows, and a night has hundreds.
    """
    suites = list(suites)
    passed = {
        check
        for expectation, rows, checks in _stacked(suites)
        if _run(rows, expectation, _SUCCESS_ONLY).success
        for check in checks
    }
    return [
        _finding(suite, check, None if check in passed else _run(suite.rows, check.expectation, _COUNTS_ONLY))
        for suite in suites
        for check in suite.checks
    ]


def _run(rows: pd.DataFrame, expectation: Expectation, form: dict[str, Any]) -> ExpectationValidationResult:
    return _batch_definition().get_batch({"dataframe": rows}).validate(expectation, result_format=form)


@cache
def _batch_definition() -> BatchDefinition[Any]:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas("flakypipe")
    return source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")


def _stacked(suites: list[CheckSuite]) -> Iterator[tuple[Expectation, pd.DataFrame, list[Check]]]:
    """Yield each expectation of a column's values, the values of all columns that must meet it, and their checks."""
    alike: dict[str, dict[Check, pd.Series[Any]]] = defaultdict(dict)
    for suite in suites:
        for check in suite.checks:
            if isinstance(check.expectation, ColumnMapExpectation) and check.expectation.column in suite.rows:
                alike[repr(_of_stack(check))][check] = _values(suite.rows[check.expectation.column], check.expectation)
    for columns in alike.values():
        checks = list(columns)
        yield _of_stack(checks[0]), pd.concat(columns.values(), ignore_index=True).to_frame("value"), checks


def _values(column: "pd.Series[Any]", expectation: Expectation) -> "pd.Series[Any]":
    """Return as much of the column as the expectation can tell apart."""
    if isinstance(expectation, gxe.ExpectColumnValuesToNotBeNull):
        return pd.Series([0.0, None] if column.hasnans else [0.0])  # Columns of any type can then be joined.
    return column if isinstance(expectation, gxe.ExpectColumnValuesToBeUnique) else column.drop_duplicates()


def _of_stack(check: Check) -> Expectation:
    return check.expectation.copy(update={"column": "value"})


def _finding(suite: CheckSuite, check: Check, result: ExpectationValidationResult | None) -> CheckResult:
    """Return the check's finding. `result` is None if the check passed together with others."""
    details = {} if result is None else result.result
    observed = details.get("observed_value")
    return CheckResult(
        suite=suite.name,
        check=check.name,
        expectation=check.expectation.expectation_type,
        is_blocking=check.is_blocking,
        success=result is None or bool(result.success),
        rows=len(suite.rows),
        unexpected_rows=details.get("unexpected_count"),
        observed=None if observed is None else str(observed),
    )
