"""Each test's verdicts over commits. Only this package knows how they are packed."""
