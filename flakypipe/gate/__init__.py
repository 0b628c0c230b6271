"""Gather evidence, ask `decide` what it shows or which experiment comes next, and run that experiment."""
