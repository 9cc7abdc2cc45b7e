"""Binding queries, a file for each clause: `query` is the way in."""
