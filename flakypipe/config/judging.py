"""Settings that decide the cause of a failure, and who is quarantined."""

from typing import Literal

from pydantic import BaseModel, Field


class JudgingSettings(BaseModel):
    judge: Literal["model", "rule"] = Field(
        "model", description="What decides each failure's `cause`. Status and quarantine need `model`."
    )
    judge_batch_failures: int = Field(
        20_000,
        ge=1,
        description="The model learns from months taken together until they hold this many failures; then it starts "
        "a new batch. Later nights reuse a closed batch.",
    )
    quarantine_min_flakes: int = Field(2, ge=1, description="A test enters quarantine with this many recent flakes.")
    quarantine_lookback_runs: int = Field(200, ge=1, description="A flake is recent for this many passing runs.")
    quarantine_confidence: float = Field(
        0.99,
        gt=0,
        lt=1,
        description="A test leaves quarantine once, at its own flake rate, it would have flaked with this chance.",
    )
    quarantine_min_clean_runs: int = Field(20, ge=1, description="No test leaves quarantine on fewer clean runs.")
    quarantine_max_share: float = Field(
        0.1, ge=0, le=1, description="At most this share of a variant's tests is quarantined on evidence."
    )
    quarantine_min_places: int = Field(5, ge=0, description="The cap never allows fewer tests than this.")
    quarantine_force: list[str] = Field(
        [], description="Test ids to quarantine whatever the evidence. `*` stands for any text."
    )
    quarantine_forbid: list[str] = Field(
        [], description="Test ids never to quarantine, even if forced. `*` stands for any text."
    )
