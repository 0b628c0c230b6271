"""Run the night: `method` applies the rules, `night` runs the stages, and the other modules support them."""
