"""Help to remove a flake: find why a test fails, which commit made it so, and whether a fix works."""
