"""Cut the stored history into batches, give each to the judge, and store what it says."""
