"""Times OnceDB beside DuckDB. Run `python -m benchmarks --help` from the checkout."""

import os

# Or a first run would find the machine code that an earlier benchmark left.
os.environ.setdefault("ONCEDB_CODE_CACHE", "off")
