"""Read the objects that `flakypipe upload` and `flakypipe upload-git` write to a source."""
