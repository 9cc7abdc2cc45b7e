"""The state behind a connection, and the statements that tie the other packages together.

session.py       lets one statement in at a time; dispatch.py picks what runs it
settings.py      what SET changes
planner.py       statement to program, with the plan cache
namespace.py     schemas, temporary tables and attached folders; external.py has frames and files
catalog.py       the tables and links that one statement sees
runner.py        the way into the engine, and cancelling
batches.py       a list of queries (requests.py); together.py makes them one statement
queries.py       SELECT and EXPLAIN
changes.py       statements that write; loading.py does the same for files
many.py          executemany of an INSERT, on the columns that parameter_columns.py makes
constraints.py   checks keys
opening.py       opens a database with the codec for long text
links.py         when links are built; link_listing.py is `oncedb_links()`
"""

from oncedb.session.loading import IfExists
from oncedb.session.parameters import Parameters
from oncedb.session.session import Session

__all__ = ["IfExists", "Parameters", "Session"]
