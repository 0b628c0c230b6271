"""The rules, as functions from tables to tables. They take no clock, environment or session."""
