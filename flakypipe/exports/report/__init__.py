"""One static HTML page about a release."""
