"""The table `events`, which follows from the whole history. See docs/alerts.md."""
