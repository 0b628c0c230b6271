"""Simulate a month of CI data, for a first look at the product."""
