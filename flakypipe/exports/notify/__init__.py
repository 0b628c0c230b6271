"""Send each destination the events that it has not yet received. See docs/alerts.md."""
