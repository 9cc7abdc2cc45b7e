"""Readers of the formats that are text, CSV and JSON, and what they share."""
