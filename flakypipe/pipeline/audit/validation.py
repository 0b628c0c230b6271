"""Run Great Expectations suites on pandas frames, offline."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

os.environ["GX_ANALYTICS_ENABLED"] = "false"  # Read on import.

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import Expectation

from flakypipe.pipeline.audit.results import CheckResult

_SUCCESS_ONLY = {"result_format": "BOOLEAN_ONLY"}
# Failing values could be the very text that a check is there to keep out, so results hold counts only.
_COUNTS_ONLY = {"result_format": "BASIC", "partial_unexpected_count": 0}


@dataclass(frozen=True)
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
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas("flakypipe")
    definition = source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")

    def results_of(suite: CheckSuite, checks: list[Check], form: dict[str, Any]) -> list[CheckResult]:
        expectations = [check.expectation.copy(update={"meta": {"check": check.name}}) for check in checks]
        outcome = definition.get_batch({"dataframe": suite.rows}).validate(
            gx.ExpectationSuite(suite.name, expectations), result_format=form
        )
        results = {each.expectation_config.meta["check"]: each for each in outcome.results if each.expectation_config}
        return [_finding(suite, check, results[check.name]) for check in checks]

    findings = []
    for suite in suites:
        # Counting the rows at fault doubles the time of a check, so it is done only for one that failed.
        found = results_of(suite, suite.checks, _SUCCESS_ONLY)
        failed = [check for check, finding in zip(suite.checks, found, strict=True) if not finding.success]
        counted = {finding.check: finding for finding in results_of(suite, failed, _COUNTS_ONLY)} if failed else {}
        findings += [counted.get(finding.check, finding) for finding in found]
    return findings


def _finding(suite: CheckSuite, check: Check, result: ExpectationValidationResult) -> CheckResult:
    observed = result.result.get("observed_value")
    return CheckResult(
        suite=suite.name,
        check=check.name,
        expectation=check.expectation.expectation_type,
        is_blocking=check.is_blocking,
        success=bool(result.success),
        rows=len(suite.rows),
        unexpected_rows=result.result.get("unexpected_count"),
        observed=None if observed is None else str(observed),
    )
