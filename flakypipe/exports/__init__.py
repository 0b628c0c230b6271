"""What is made from a release: the report, the data set and the backtest; and the demo."""
