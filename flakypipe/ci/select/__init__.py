"""Pick the tests worth running for a change, and tell each runner."""
