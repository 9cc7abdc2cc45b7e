"""Joins. Each yields row numbers into its right side, through which that side's columns are gathered."""
