"""The libraries of the optional extra `git`."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from oncedb.errors import UnsupportedError


def require(module: str) -> ModuleType:
    """Imports one of them, or a module of ours that needs one. If it is missing, says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"reading git repositories and source code needs {error.name or module}, which is not installed",
            hint="Install it with: pip install 'oncedb[git]'",
        ) from error
