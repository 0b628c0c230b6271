"""Cut the stored history into batches, give each to the judge, and store its judgement."""
