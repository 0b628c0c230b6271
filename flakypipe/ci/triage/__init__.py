"""Excuse the failures of a run that are not the change's fault, and no others."""
