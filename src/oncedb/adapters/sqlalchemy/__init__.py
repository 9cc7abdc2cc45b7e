"""The SQLAlchemy dialect, for `oncedb:///shop.oncedb`."""

from oncedb.adapters.sqlalchemy.dialect import Dialect

__all__ = ["Dialect"]
