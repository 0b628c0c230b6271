"""Parse a budget: a share of the whole suite, a duration, or every test that the change can reach."""

import re
from dataclasses import dataclass

from flakypipe.errors import ConfigError

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_PERCENTAGE = re.compile(rf"{_NUMBER}%")
_FRACTION = re.compile(r"0?\.\d+")
_SPAN = re.compile(rf"{_NUMBER}(hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)")
_SECONDS = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Budget:
    """A budget limits how much may run. If `seconds` is set, `share` does not apply."""

    share: float = 1.0
    seconds: float | None = None
    is_affected: bool = False

    @staticmethod
    def parse(text: str) -> "Budget":
        if (share := parse_share(text)) is not None:
            return Budget(share=share)
        if text.strip().lower() == "affected":
            return Budget(is_affected=True)
        if (seconds := parse_duration(text)) is not None:
            return Budget(seconds=seconds)
        raise ConfigError(
            f"The budget {text!r} is neither a share from 0% to 100%, such as 25%, nor a duration, such as 1h30m, "
            "nor the word affected."
        )


def parse_duration(text: str) -> float | None:
    """Parse a duration such as `1h30m` into seconds, or return None."""
    compact = "".join(text.split()).lower()
    if not compact or _SPAN.sub("", compact):
        return None
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in _SPAN.findall(compact))


def parse_share(text: str) -> float | None:
    """Parse a share such as `25%` or `0.25`, or return None. A bare `1` or `25` is ambiguous, so it gives None."""
    compact = "".join(text.split())
    if (percentage := _PERCENTAGE.fullmatch(compact)) and float(percentage[1]) <= 100:
        return float(percentage[1]) / 100
    return float(compact) if _FRACTION.fullmatch(compact) else None
