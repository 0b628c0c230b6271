"""How tests and projects stand, given the judge's verdicts."""
