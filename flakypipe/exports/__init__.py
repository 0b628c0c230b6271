"""Make the report, notifications, tickets, data set and backtest from a release, and simulate the demo."""
