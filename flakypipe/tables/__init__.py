"""Typed declarations of every table."""
