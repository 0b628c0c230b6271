"""One way to run an experiment: these tests, in this order, at this commit, from a fresh state."""
