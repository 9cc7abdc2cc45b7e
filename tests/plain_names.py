"""For binding without a connection."""

from oncedb.columns.tables import TableRef
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, Schema

DATABASE = Schema("memory", MAIN)


class PlainNames:
    """Most of the binder's `Names`, for a database that has only the stored tables in `table_names()`."""

    def schemas(self):
        return DATABASE, TEMPORARY

    def current_schema(self):
        return DATABASE

    def names(self):
        return [entry.name for entry in self.entries()]

    def entries(self):
        return [Entry(Name(DATABASE, name), TableRef("stored", name)) for name in self.table_names()]

    def find(self, name):
        wanted = name.schema, name.name.lower()
        return next((e for e in self.entries() if (e.name.schema, e.name.name.lower()) == wanted), None)

    def python_function(self, name):
        return None

    def macro_names(self):
        return ()

    def attached_databases(self):
        return ()

    def git_folders(self):
        return ()

    def git_budget(self):
        return 0

    def now(self):
        return 0
