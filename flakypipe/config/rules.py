"""The numbers in the rules."""

from pydantic import BaseModel, Field


class RuleSettings(BaseModel):
    main_branch: str = Field("main", description="The branch whose results are history.")
    window_days: int = Field(30, ge=1, description="The length of the window that ends with the as-of day.")
    flaky_transitions: int = Field(4, ge=1, description="This many transitions make a test flaky.")
    shared_cause_tests: int = Field(3, ge=2, description="This many tests with one pattern have a shared cause.")
