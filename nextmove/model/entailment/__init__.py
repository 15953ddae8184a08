"""Whether a state bears a statement out."""
