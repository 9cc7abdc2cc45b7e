"""Rules that move, merge and lower aggregates."""
