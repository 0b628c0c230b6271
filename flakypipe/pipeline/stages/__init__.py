"""The six stages of a night, each with the tables that it reads and writes."""
