"""SQL text to bound statements: `parse` once, then `bind` for a catalog and parameter types.

Errors from both carry their span and the text that it points into.
"""

from oncedb.sql.binder import bind
from oncedb.sql.names import Names
from oncedb.sql.parsing import ParsedStatement, parse
from oncedb.sql.statements import Statement

__all__ = ["Names", "ParsedStatement", "Statement", "bind", "parse"]
