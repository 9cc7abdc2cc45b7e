"""Runs sqllogictest files on OnceDB and on DuckDB, and says where they differ: `python -m conformance`."""
