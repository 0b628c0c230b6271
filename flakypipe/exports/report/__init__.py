"""One static HTML page about a release, made without Spark."""
