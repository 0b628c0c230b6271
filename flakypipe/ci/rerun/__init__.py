"""Run the tests, rerun what failed, and pass only if the change is not at fault."""
