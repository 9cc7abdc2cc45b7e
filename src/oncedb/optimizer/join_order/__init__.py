"""Choosing the order of inner joins: take a `block` apart, describe it as a `graph`, and `search` that."""
