"""A connection's way into the optimizer and the executor, under its settings."""
