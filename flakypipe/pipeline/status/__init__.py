"""The status of tests and projects follows from the judge's verdicts."""
