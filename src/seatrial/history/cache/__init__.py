"""Cache results that are slow to compute, until the runs behind them change."""
