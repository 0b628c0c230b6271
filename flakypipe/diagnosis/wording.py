"""Format a diagnosis as words, and as a shell line."""

import math
import os
import shlex
from dataclasses import replace
from typing import Any

from flakypipe.core.diagnoses import Kind
from flakypipe.core.text import counted
from flakypipe.diagnosis.diagnose import Diagnosis
from flakypipe.diagnosis.trials import Trials
from flakypipe.experiments.process import BUSY_PER_CORE

_FACTORS = {
    "hash_seed": "the hash seed",
    "random_seed": "the random seed",
    "load": "load",
    "time_zone": "the time zone",
}
_NAMED, _MOST_LOOPS = 3, 500


def described(diagnosis: Diagnosis, trials: Trials) -> dict[str, Any]:
    """Return the JSON of `diagnose`."""
    attempts, is_found = diagnosis.attempts, diagnosis.kind != Kind.NOT_REPRODUCED
    return {
        "test_id": trials.test_id,
        "kind": diagnosis.kind,
        "summary": summary_of(diagnosis, trials),
        "tests": list(map(trials.runner.own_id, diagnosis.tests)),
        "leaves_changed": list(diagnosis.leaks),
        "factor": diagnosis.factor,
        "failure_rate": round(sum(attempts) / max(len(attempts), 1), 4),
        "rate_ruled_out": None if is_found else round(_ruled_out(len(attempts)), 4),
        "runs": trials.runs,
        "reproduce": shell_line(diagnosis, trials) if is_found else None,
        "message": diagnosis.message,
        "not_tried": _not_tried(trials),
        "is_complete": diagnosis.is_complete,
    }


def summary_of(diagnosis: Diagnosis, trials: Trials) -> str:
    tests, attempts = list(map(trials.runner.own_id, diagnosis.tests)), diagnosis.attempts
    others = ", ".join(tests[:_NAMED]) + f" and {len(tests) - _NAMED:,} more" * (len(tests) > _NAMED)
    leaks = f" That leaves changed: {', '.join(diagnosis.leaks[:5])}." * bool(diagnosis.leaks)
    ratio = f"{sum(attempts):,} of {counted(len(attempts), 'attempt')}"
    cause = (
        f"It depends on {_FACTORS[diagnosis.factor]}." if diagnosis.factor else "Nothing that was tried controls it."
    )
    where = "folder" if diagnosis.conditions.keeps_files else "process"
    return {
        Kind.POLLUTED: f"It depends on order: it passes alone, and fails after {others}.{leaks}",
        Kind.NEEDS_OTHER: f"It depends on order: it fails alone, and passes after {others}.{leaks}",
        Kind.NOT_REPEATABLE: f"It cannot run twice in one {where}.",
        Kind.RANDOM: f"It is random, and failed {ratio}. {cause}",
        Kind.BROKEN: f"It is broken, and failed {ratio}.",
        Kind.NOT_REPRODUCED: f"It failed {ratio}, which rules out a rate above {_ruled_out(len(attempts)):.1%} here.",
    }[diagnosis.kind]


def _ruled_out(passes: int) -> float:
    """Return the highest failure rate that this many passes leave possible, with 95% confidence."""
    return float(1 - 0.05 ** (1 / max(passes, 1)))


def shell_line(diagnosis: Diagnosis, trials: Trials) -> str:
    """Return a shell line that reproduces the failure, and sets only what the failure needs."""
    factor, conditions = diagnosis.factor, diagnosis.conditions
    is_twice = diagnosis.kind == Kind.NOT_REPEATABLE and not conditions.keeps_files
    conditions = replace(
        conditions,
        hash_seed=conditions.hash_seed if factor in ("hash_seed", "random_seed") else None,
        random_seed=conditions.random_seed if factor == "random_seed" else None,
        repeats=1 + is_twice,
    )
    line = trials.runner.shell_line(trials.tests_of(conditions), conditions)
    if variables := " ".join(f"{name}={shlex.quote(value)}" for name, value in conditions.variables.items()):
        line = f"(export {variables}; {line})" if line.startswith("(") else f"{variables} {line}"
    if conditions.keeps_files:
        return f"{line}; {line}"
    if diagnosis.kind == Kind.RANDOM and factor in (None, "load"):
        rate = min(max(sum(diagnosis.attempts) / len(diagnosis.attempts), 0.1 * bool(factor), 1e-3), 0.5)
        line = f"(for i in $(seq {min(math.ceil(math.log(0.001, 1 - rate)), _MOST_LOOPS)}); do {line} || exit; done)"
    if conditions.is_under_load:
        spin = (
            f'for i in $(seq {BUSY_PER_CORE * (os.cpu_count() or 1)}); do while :; do :; done & busy="$busy $!"; done'
        )
        line = f"(busy=; trap 'kill $busy' EXIT; trap exit INT; {spin}; {line})"
    return line


def _not_tried(trials: Trials) -> list[str]:
    runner = trials.runner
    limits = {
        "running it alone": runner.can_run_alone,
        "other orders": runner.can_order or runner.can_shuffle,
        "repeats in one process": runner.can_repeat,
        "seeds": runner.can_order,
    }
    return [name for name, is_possible in limits.items() if not is_possible]
