"""Bring the test reports among a repository's GitHub Actions artifacts into a source. See docs/import-github.md."""
