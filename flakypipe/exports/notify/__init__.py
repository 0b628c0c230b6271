"""Send the events that a destination has not yet heard of. See docs/alerts.md."""
