"""Binding expressions: `scalars` is the way in."""
