"""Rules that rewrite one expression at a time."""
