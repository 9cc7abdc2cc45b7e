"""A file for each kind of statement. `writes` gives those that write their transaction."""
