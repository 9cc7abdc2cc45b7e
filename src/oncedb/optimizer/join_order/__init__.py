"""Choosing the order of inner joins: take a `cluster` apart, describe it as a `graph`, and `search` that."""
