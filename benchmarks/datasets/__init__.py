"""Seeded data, made once and kept in the data folder."""
