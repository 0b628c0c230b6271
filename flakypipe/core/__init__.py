"""Define the terms and rules that every other layer shares."""
