"""Partitioned tables: skipping partitions, and running a subplan on one batch of them at a time."""
