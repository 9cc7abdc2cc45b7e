"""Reads git repositories and the source files in them. It knows nothing of SQL.

Worker processes import it, so it stays clear of NumPy, Arrow and LLVM. Modules that import a library of
the extra `git` are themselves imported only on first use, after `extra.require`.
"""
