"""The version, apart from the package's front door, so that the engine can read it without importing that."""

__version__ = "0.1.0"
