"""What `flakypipe upload` and `flakypipe upload-git` leave in a source."""
