"""Times OnceDB beside DuckDB. Run `python -m benchmarks --help` from the checkout."""
