"""Adapters for other tools. Each is imported by its tool, and needs the extra of its name."""
