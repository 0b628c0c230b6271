"""Import Actions artifacts and comment on pull requests, through GitHub's REST API."""
