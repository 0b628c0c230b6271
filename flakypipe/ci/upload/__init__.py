"""Put test reports and git history into a source, from a CI job. Nothing here needs Spark."""
