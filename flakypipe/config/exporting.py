"""Settings of the data set."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from flakypipe.model.privacy import PSEUDONYM_PATTERN


class ExportingSettings(BaseModel):
    dataset_out: str | None = Field(
        None, description="The folder or `s3://` prefix for the data set. Default: `private/datasets` in the warehouse."
    )
    dataset_profile: Literal["shareable", "internal"] = Field(
        "shareable", description="`internal` keeps real ids, times and counts, and has no author field."
    )
    dataset_keep_versions: int = Field(30, ge=1, description="How many versions to keep, the new one included.")
    dataset_gap_days: float = Field(
        7, gt=0, description="The gap between splits. A short history gets a twentieth of its span instead."
    )
    dataset_negatives_per_positive: int = Field(
        20, ge=1, description="About how many negatives `test_breaks` samples for each positive."
    )
    dataset_min_authors: int = Field(
        5, ge=2, description="Of shareable commits that look alike, no person wrote more than one in this many."
    )
    dataset_commit_traits: bool = Field(
        True, description="If false, a shareable export keeps every commit and tells nothing of one but its split."
    )
    dataset_bots: list[Annotated[str, Field(pattern=f"^{PSEUDONYM_PATTERN}$")]] = Field(
        [], description="Pseudonyms of authors that are not people, and so need no hiding."
    )
