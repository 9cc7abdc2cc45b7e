"""What `dbt --version` shows."""

from oncedb.version import __version__

version = __version__
