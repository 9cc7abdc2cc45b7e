"""Shortcuts that read and write JSON."""
