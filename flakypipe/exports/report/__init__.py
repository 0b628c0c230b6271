"""Build one static HTML page about a release."""
