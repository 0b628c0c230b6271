"""Pick the tests worth running for a change, and say which tests a runner may skip."""
