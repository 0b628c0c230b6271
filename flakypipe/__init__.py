"""Tell flaky tests from real breakages, from CI history alone."""
