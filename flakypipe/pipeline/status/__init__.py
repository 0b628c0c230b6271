"""Work out the status of tests and projects from the judge's verdicts."""
