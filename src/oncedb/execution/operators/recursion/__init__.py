"""Recursive queries."""
