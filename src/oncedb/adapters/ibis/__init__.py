"""The Ibis backend, for `ibis.oncedb.connect(path)`."""

from oncedb.adapters.ibis.backend import Backend

__all__ = ["Backend"]
