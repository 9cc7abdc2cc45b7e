"""gitbase's functions. Declaring them imports no library of the extra `git`; computing them does."""

# Importing these modules declares their functions.
from oncedb.functions.git import files, mysql, syntax  # noqa: F401
from oncedb.functions.git.history import with_folders

__all__ = ["with_folders"]
