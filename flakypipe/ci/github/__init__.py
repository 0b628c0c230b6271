"""GitHub's REST API: the import of Actions artifacts, and the comment on a pull request."""
