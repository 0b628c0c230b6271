"""The night. `method` states the rules, `night` runs the stages, and the rest serves them."""
