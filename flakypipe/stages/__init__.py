"""The stages of a night: each reads tables, applies the analysis and writes tables."""
