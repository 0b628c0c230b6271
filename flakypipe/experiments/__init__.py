"""Run an experiment: chosen tests, in a chosen order, at a chosen commit, from a fresh state."""
