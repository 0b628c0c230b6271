"""Keep one ticket for each cause of flakiness that is worth fixing."""
