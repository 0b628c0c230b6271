"""Which tests to run: plain Arrow and numpy code that `select`, the nightly run and `backtest` share."""
