"""Define the result of one quality check, as it is stored beside a release."""

from pydantic import BaseModel, TypeAdapter


class CheckResult(BaseModel, frozen=True):
    suite: str
    check: str
    expectation: str
    is_blocking: bool
    success: bool
    rows: int
    unexpected_rows: int | None
    observed: str | None

    def describe(self) -> str:
        if self.unexpected_rows:
            return f'{self.suite} "{self.check}": not so for {self.unexpected_rows:,} of {self.rows:,} rows.'
        return f'{self.suite} "{self.check}": {f"found {self.observed}" if self.observed else "it could not be run"}.'


CheckResults = TypeAdapter(list[CheckResult])
