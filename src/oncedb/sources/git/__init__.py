"""A folder of git repositories as gitbase's tables, each partitioned by repository."""

from oncedb.sources.git.folder import GitFolder
from oncedb.sources.git.schema import TABLE_NAMES
from oncedb.sources.git.tables import GitSnapshot

__all__ = ["TABLE_NAMES", "GitFolder", "GitSnapshot"]
