"""Runs partition exchanges on other processes and machines, which share a file system with this one.

`client` deals partitions out in tasks, and `jobs` runs them. `tables` and `wire` say what travels. Only
`scheduler` knows Dask.
"""

from oncedb.cluster.client import ClusterClient

__all__ = ["ClusterClient"]
