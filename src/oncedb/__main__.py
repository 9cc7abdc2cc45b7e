"""`python -m oncedb` is the `oncedb` command."""

import sys

from oncedb.cli import main

sys.exit(main())
