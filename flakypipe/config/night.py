"""Declare the settings of the night: the run itself, the rules, the judge and quarantine."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from flakypipe.core.privacy import PSEUDONYM_PATTERN


class PipelineSettings(BaseModel):
    warehouse: str | None = Field(None, description="The folder or `s3://` prefix that holds the tables.")
    max_rejected_share: float = Field(
        0.25, ge=0, le=1, description="The run fails when more than this share of the night's rows is rejected."
    )
    unusual_volume_factor: float = Field(
        5, gt=1, description="Warn when the last day has this many times more, or fewer, results than a usual day."
    )
    stale_after_days: int = Field(3, ge=0, description="Tables more than this many days old are stale.")
    keep_releases: int = Field(7, ge=1, description="How many releases to keep, the current one included.")
    grace_hours: float = Field(
        24, ge=0, description="Nothing written or current this recently is cleaned up. Keep it above the longest run."
    )
    erased_authors: list[Annotated[str, Field(pattern=f"^{PSEUDONYM_PATTERN}$")]] = Field(
        [], description="Pseudonyms to remove from the tables, and to keep out of them."
    )
    publish_messages: bool = Field(
        True, description="If false, no table or page holds a message's text; digests stand for signatures."
    )
    tests_per_task: int = Field(
        50_000,
        ge=1,
        description="More tests than this are cut into shards by package. The judge and selection learn from each "
        "shard by itself, so keep it large; lower it only if executors lack memory.",
    )
    engine: Literal["auto", "embedded", "spark"] = Field(
        "auto",
        description="What `flakypipe run` computes with. `embedded` needs no Java. `auto` is `embedded`, unless "
        "`spark_conf` sets `spark.master`. The Dags always use Spark.",
    )
    spark_conf: dict[str, str | int | bool] = Field(
        {}, description="Spark properties, over those that flakypipe picks."
    )


class RuleSettings(BaseModel):
    main_branch: str = Field("main", description="The branch whose results are history.")
    window_days: int = Field(30, ge=1, description="The length of the window that ends with the as-of day.")
    flaky_transitions: int = Field(4, ge=1, description="This many transitions make a test flaky.")
    shared_cause_tests: int = Field(3, ge=2, description="This many tests with one pattern have a shared cause.")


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
