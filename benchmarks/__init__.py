"""Times OnceDB beside its peers. Run `python -m benchmarks --help` from the checkout.

`rows` has a file for each row of the scoreboard, and `suites` one for each further suite. Such a file has
`run(bench, data)`, which yields a `Case` for each thing that it times. It may have `prepare(bench)`, which
makes `data`, and `OFF`, the settings that it turns off. `datasets` generates data; `harness` does the rest.
"""

import os

# Or a first run would find the machine code that an earlier benchmark left.
os.environ.setdefault("ONCEDB_CODE_CACHE", "off")
