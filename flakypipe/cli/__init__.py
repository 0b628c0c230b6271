"""Define the command line. Commands import heavy modules only when they run, so that light commands start fast."""
