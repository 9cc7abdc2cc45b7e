"""What PromQL's plans compute with. The names start with `promql.`, and are no part of SQL."""

# Importing these modules declares their functions.
from oncedb.functions.promql import labels, numbers  # noqa: F401
