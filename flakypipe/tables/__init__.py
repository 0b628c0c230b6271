"""Declare every table and the types of its columns."""
