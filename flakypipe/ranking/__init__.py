"""Rank tests for a change. `select`, the schedule and the backtest share this code."""
